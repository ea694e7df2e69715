#include <errno.h>
#include <unistd.h>

#include "analyze/cli/commands.h"
#include "analyze/cli/profile_options.h"
#include "analyze/source/source.h"
#include "analyze/store/connection.h"
#include "analyze/store/sqlite_file.h"
#include "analyze/store/temporary.h"

/* The database is a staged file that is never published: a signal removes it, and so does leaving
 * this function, after which only the open connection holds it. */
struct sp_error *sp_cli_open_recordings(const struct sp_analysis_options *options,
                                        const char *const *inputs, size_t input_count,
                                        const char *name, struct sp_database **database)
{
    SP_AUTO(sp_staged_file_destroy) struct sp_staged_file *file = NULL;
    SP_TRY(sp_create_temporary_database(&file));
    SP_AUTO_CONNECTION struct sp_connection connection = {0};
    SP_TRY(sp_connection_open_staged(&connection, file->staging_path));
    SP_TRY(sp_cli_ingest(options, inputs, input_count, &connection, NULL));
    SP_TRY(sp_connection_commit(&connection));
    return sp_database_open(file->staging_path, name, database);
}

/* A listing reads a recording again, for its binaries. So a pipe gives way to its copy. */
static struct sp_error *keep_standard_input(void)
{
    SP_AUTO(sp_source_destroy) struct sp_source *source = NULL;
    SP_TRY(sp_source_open("-", (struct sp_source_options){0}, &source));
    if (dup2(source->fd, STDIN_FILENO) < 0 || lseek(STDIN_FILENO, 0, SEEK_SET) < 0)
        return sp_error_os(errno, "cannot read standard input");
    return NULL;
}

static struct sp_error *refuse_for_database(const char *option, const char *path)
{
    return sp_error_usage(
        "%s applies while a recording is analyzed, and %s is a database; give the spool instead",
        option, path);
}

struct sp_error *sp_cli_open_database(const struct sp_analysis_options *options, const char *path,
                                      struct sp_database **database)
{
    bool is_database = strcmp(path, "-") != 0 && sp_is_sqlite_file(path);
    if (is_database && options->ingest.keeps_interpreter)
        return refuse_for_database("--interpreter-frames", path);
    if (is_database && options->ingest.values)
        return refuse_for_database("--values", path);
    if (is_database)
        return sp_database_open(path, path, database);
    if (strcmp(path, "-") != 0)
        return sp_cli_open_recordings(options, &path, 1, path, database);
    SP_TRY(keep_standard_input());
    return sp_cli_open_recordings(options, &path, 1, "standard input", database);
}

struct sp_error *sp_cli_open_profile(const struct sp_profile_options *options, const char *path,
                                     enum sp_scope scope, struct sp_open_profile *opened)
{
    SP_TRY(sp_cli_open_database(&options->analysis, path, &opened->database));
    SP_TRY(sp_select(opened->database, &options->filter, scope, &opened->selection));
    opened->profile = sp_selection_profile(opened->selection);
    const char *notice = sp_selection_notice(opened->selection);
    if (notice)
        sp_cli_notice("%s: %s", opened->database->name, notice);
    return NULL;
}

void sp_cli_close_profile(struct sp_open_profile *opened)
{
    sp_selection_destroy(opened->selection);
    sp_database_close(opened->database);
    *opened = (struct sp_open_profile){0};
}
