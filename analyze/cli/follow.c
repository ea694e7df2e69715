#include "analyze/cli/follow.h"

#include <errno.h>
#include <sys/signalfd.h>

#include "analyze/cli/commands.h"
#include "analyze/ingest/follow.h"
#include "analyze/query/database.h"
#include "analyze/store/earlier.h"
#include "formats/base/text.h"

/* Whether the database holds this recording, or none, as after a follower that died before its
 * first commit. Replacing that one would overwrite the backup of the database before it. A file
 * that cannot be read is refused later with its cause. */
static bool can_go_on_in(const char *path, const struct sp_recording *recording)
{
    char id[2 * SP_RECORDING_ID_SIZE + 1];
    sp_format_hex(id, recording->id, SP_RECORDING_ID_SIZE);
    SP_AUTO_BUFFER struct sp_buffer sql = {0};
    sp_buffer_printf(&sql, "SELECT count(*) = 0 OR max(recording_id = '%s') FROM _runs", id);
    SP_AUTO(sp_database_close) struct sp_database *database = NULL;
    SP_AUTO(sp_error_destroy) struct sp_error *error = sp_database_open(path, path, &database);
    int64_t answer = 0;
    if (!error && sp_buffer_string(&sql))
        error = sp_database_integer(database, sp_buffer_string(&sql), &answer);
    return answer != 0;
}

/* Others can read a database only once it is in its place, so an empty one is published first. */
static struct sp_error *publish_empty_database(const struct sp_analysis_options *options,
                                               struct sp_output_request files)
{
    files.json = NULL;
    SP_AUTO_OUTPUTS struct sp_outputs outputs = {0};
    SP_TRY(sp_outputs_open(&files, &outputs));
    if (outputs.in_place)
        return NULL;
    SP_TRY(sp_ingest_inputs(&options->ingest, NULL, 0, &outputs.connection, NULL));
    return sp_outputs_publish(&files, &outputs, false);
}

static struct sp_error *open_outputs(const struct sp_analysis_options *options,
                                     struct sp_output_request files, struct sp_live_input *input,
                                     struct sp_outputs *outputs)
{
    SP_AUTO(sp_source_destroy) struct sp_source *source = NULL;
    SP_TRY(sp_live_input_source(input, false, &source));
    /* Files that are yet to come count as private, as a pipe does. */
    files.is_private = !sp_live_input_is_one_file(input);
    if (!files.force && !files.append && !sp_holds_nothing(files.database))
        files.append = can_go_on_in(files.database, &source->recording);
    SP_TRY(publish_empty_database(options, files));
    files.append = true;
    files.force = false;
    SP_TRY(sp_outputs_open(&files, outputs));
    if (!outputs->in_place)
        return sp_error_new("%s was removed as soon as it was made", files.database);
    return sp_outputs_go_live(outputs);
}

struct sp_error *sp_cli_follow(const struct sp_analysis_options *options,
                               const struct sp_output_request *files, struct sp_outputs *outputs,
                               struct sp_ingest_result *result)
{
    sigset_t ending = sp_ending_signals();
    sigprocmask(SIG_BLOCK, &ending, NULL);
    SP_AUTO_CLOSE int stop_fd = signalfd(-1, &ending, SFD_CLOEXEC);
    if (stop_fd < 0)
        return sp_error_os(errno, "cannot watch for Ctrl-C");
    SP_AUTO(sp_live_input_destroy) struct sp_live_input *input = NULL;
    SP_TRY(sp_live_input_create(files->inputs[0], stop_fd, sp_cli_notice, &input));
    bool found;
    SP_TRY(sp_live_input_next_file(input, true, &found));
    if (!found)
        return sp_error_new("stopped before %s had anything to read", files->inputs[0]);

    /* Ctrl-C must also end a wait for another analysis of the same database. */
    sigprocmask(SIG_UNBLOCK, &ending, NULL);
    SP_TRY(open_outputs(options, *files, input, outputs));
    sigprocmask(SIG_BLOCK, &ending, NULL);
    return sp_follow(&options->ingest, input, &outputs->connection, result);
}
