#include "recorder/backend/callgrind/command.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/random.h>

#include "formats/base/file.h"
#include "recorder/agent/program.h"

/* A forked child starts with its parent's counts, and exec throws a program's away. So they are
 * written out before either. That takes all threads' counts only if those are not kept apart. Names
 * stay mangled, for the analysis to spell them as it does any other. */
static const char fixed_options[] = "--tool=callgrind\0"
                                    "--quiet\0"
                                    "--sigill-diagnostics=yes\0"
                                    "--vgdb=no\0"
                                    "--trace-children=yes\0"
                                    "--separate-threads=no\0"
                                    "--separate-recs=1\0"
                                    "--combine-dumps=no\0"
                                    "--demangle=no\0"
                                    "--show-below-main=yes\0"
                                    "--dump-before=fork\0"
                                    "--dump-before=vfork\0"
                                    "--dump-before=posix_spawn\0"
                                    "--dump-before=posix_spawn@*\0"
                                    "--dump-before=posix_spawnp\0"
                                    "--dump-before=posix_spawnp@*\0"
                                    "--dump-before=execve\0"
                                    "--dump-before=execveat\0"
                                    "--dump-before=fexecve";

static struct sp_error *name_directory(struct sp_callgrind_command *made)
{
    /* Valgrind takes a relative path from each program's own directory, and expands '%'. */
    SP_AUTO_FREE char *parent = realpath(sp_temporary_directory(), NULL);
    if (!parent)
        return sp_error_os(errno, "cannot use %s for Callgrind's files", sp_temporary_directory());
    if (strchr(parent, '%'))
        return sp_error_new("Valgrind cannot write to %s; set TMPDIR to a path without '%%'",
                            parent);
    uint64_t random;
    if (getrandom(&random, sizeof random, 0) != sizeof random)
        return sp_error_os(errno, "getrandom");
    SP_AUTO_BUFFER struct sp_buffer path = {0};
    sp_buffer_printf(&path, "%s/spoolprof-counts.%016" PRIx64, parent, random);
    SP_TRY(sp_buffer_check(&path));
    SP_TRY_ALLOC(made->directory = sp_arena_copy(&made->storage, path.data, path.size));
    return NULL;
}

static void add_word(struct sp_buffer *words, const char *word)
{
    sp_buffer_append(words, word, strlen(word) + 1);
}

static struct sp_error *split_words(const struct sp_buffer *words,
                                    struct sp_callgrind_command *made)
{
    SP_TRY(sp_buffer_check(words));
    char *text = sp_arena_copy(&made->storage, words->data, words->size);
    SP_TRY_ALLOC(text);
    size_t count = 0;
    for (size_t at = 0; at < words->size; at += strlen(text + at) + 1)
        count++;
    SP_TRY_ALLOC(made->words = sp_arena_allocate(&made->storage, (count + 1) * sizeof(char *)));
    for (size_t i = 0; i < count; i++) {
        made->words[i] = text;
        text += strlen(text) + 1;
    }
    return NULL;
}

struct sp_error *sp_callgrind_command_make(char **command, bool paused,
                                           struct sp_callgrind_command *made)
{
    char path[PATH_MAX];
    if (!sp_find_program("valgrind", getenv("PATH"), path))
        return sp_error_new(
            "--backend callgrind needs Valgrind, which is not on the PATH; install it with "
            "'apt install valgrind', 'dnf install valgrind' or the like");
    SP_TRY(name_directory(made));
    made->words = command;
    if (!sp_find_program(command[0], getenv("PATH"), path))
        return NULL;

    SP_AUTO_BUFFER struct sp_buffer words = {0};
    add_word(&words, "valgrind");
    sp_buffer_append(&words, fixed_options, sizeof fixed_options);
    if (!strstr(getenv("VALGRIND_OPTS") ?: "", "--separate-callers="))
        add_word(&words, "--separate-callers=64");
    if (paused)
        add_word(&words, "--instr-atstart=no");
    sp_buffer_printf(&words, "--log-file=%s/" SP_VALGRIND_LOG_PREFIX "%%p%c", made->directory, 0);
    sp_buffer_printf(&words, "--callgrind-out-file=%s/" SP_CALLGRIND_FILE_PREFIX "%%p%c",
                     made->directory, 0);
    add_word(&words, "--");
    for (char **word = command; *word; word++)
        add_word(&words, *word);
    return split_words(&words, made);
}
