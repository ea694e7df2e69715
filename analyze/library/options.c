#include "analyze/library/options.h"

#include <errno.h>
#include <sys/stat.h>

static bool is_option(const char *word, const char *name)
{
    size_t length = strcspn(word, "=");
    return length == strlen(name) && memcmp(word, name, length) == 0;
}

/* Takes the value of NAME=VALUE, or else moves `*word` on to the value. It is made absolute, as the
 * program may change its directory. */
static struct sp_error *take_directory(const char *const **word, struct sp_arena *strings,
                                       const char **directory)
{
    const char *option = **word;
    const char *equals = strchr(option, '=');
    const char *value = equals ? equals + 1 : *++*word;
    if (!value)
        return sp_error_usage("%s needs a directory", option);
    struct stat status;
    if (stat(value, &status) != 0)
        return sp_error_os(errno, "cannot use %s as a directory", value);
    if (!S_ISDIR(status.st_mode))
        return sp_error_usage("%s is not a directory", value);
    SP_AUTO_BUFFER struct sp_buffer path = {0};
    if (*value != '/') {
        SP_AUTO_FREE char *current = getcwd(NULL, 0);
        if (!current)
            return sp_error_os(errno, "cannot find %s", value);
        sp_buffer_printf(&path, "%s/", current);
    }
    sp_buffer_text(&path, value);
    SP_TRY(sp_buffer_check(&path));
    SP_TRY_ALLOC(*directory = sp_arena_copy(strings, path.data, path.size));
    return NULL;
}

struct sp_error *sp_library_options_parse(const char *const *words, bool may_follow,
                                          struct sp_library_options *options)
{
    for (const char *const *word = words; word && *word; word++) {
        if (is_option(*word, "--debug-dir")) {
            const char *directory = NULL;
            SP_TRY(take_directory(&word, &options->strings, &directory));
            SP_TRY(sp_vector_push(&options->debug_directories, directory));
        } else if (is_option(*word, "--sysroot")) {
            SP_TRY(take_directory(&word, &options->strings, &options->search.sysroot));
        } else if (strcmp(*word, "--debuginfod") == 0) {
            options->search.debuginfod = true;
        } else if (may_follow && strcmp(*word, "--follow") == 0) {
            options->follows = true;
        } else {
            return sp_error_usage("unknown option '%s'; there are %s--debug-dir, --sysroot and "
                                  "--debuginfod",
                                  *word, may_follow ? "--follow, " : "");
        }
    }
    options->search.debug_directories = options->debug_directories.items;
    options->search.debug_directory_count = options->debug_directories.count;
    return NULL;
}

void sp_library_options_free(struct sp_library_options *options)
{
    sp_vector_free(&options->debug_directories);
    sp_arena_free(&options->strings);
}
