#include "analyze/ingest/follow.h"

#include "analyze/store/store.h"
#include "formats/base/clock.h"
#include "formats/base/vector.h"

enum {
    /* Reading a segment anew before its end may take one part in this many of the time. */
    LATE_BINARY_SHARE = 10,
    /* Names that came late mend little at a time, and more keep coming. */
    LATE_NAMES_SHARE = 50,
};

struct follower {
    const struct sp_ingest_options *options;
    bool is_threaded;
    struct sp_live_input *input;
    struct sp_connection *connection;
    struct sp_store *store;
    struct sp_ingest *ingest;
    struct sp_source *source;

    uint64_t begun_ns, feeding_ns; /* when the segment was last begun, and what it has cost since */
    SP_VECTOR(int64_t) run_ids;
};

static void free_follower(struct follower *follower)
{
    sp_ingest_destroy(follower->ingest);
    sp_source_destroy(follower->source);
    sp_store_destroy(follower->store);
    sp_vector_free(&follower->run_ids);
}

static struct sp_error *note_run(struct follower *follower, int64_t run_id)
{
    size_t count = follower->run_ids.count;
    if (count && follower->run_ids.items[count - 1] == run_id)
        return NULL;
    return sp_vector_push(&follower->run_ids, run_id);
}

/* The write lock is held only while rows are added, so other clients can write in between. */
static struct sp_error *begin_transaction(struct follower *follower)
{
    if (follower->connection->uncommitted)
        return NULL;
    return sp_connection_begin(follower->connection);
}

static struct sp_error *commit(struct follower *follower)
{
    SP_TRY(sp_ingest_checkpoint(follower->ingest));
    SP_TRY(sp_connection_check_not_moved(follower->connection));
    return sp_connection_commit(follower->connection);
}

/* The new ingest has sought no binary yet. The old one must be at a checkpoint. */
static struct sp_error *replace_ingest(struct follower *follower)
{
    sp_ingest_destroy(SP_TAKE(follower->ingest));
    return sp_ingest_create(follower->options, follower->store, 0, &follower->ingest);
}

static struct sp_error *retract(struct follower *follower, int64_t run_id)
{
    sp_ingest_destroy(SP_TAKE(follower->ingest));
    SP_TRY(sp_store_retract_segment(follower->store, run_id, follower->source->recording.segment));
    return replace_ingest(follower);
}

static struct sp_error *open_source(struct follower *follower)
{
    sp_source_destroy(SP_TAKE(follower->source));
    return sp_live_input_source(follower->input, follower->is_threaded, &follower->source);
}

static struct sp_error *feed(struct follower *follower)
{
    uint64_t start_ns = sp_clock_ns(CLOCK_MONOTONIC);
    SP_TRY(sp_ingest_feed(follower->ingest));
    follower->feeding_ns += sp_clock_ns(CLOCK_MONOTONIC) - start_ns;
    return NULL;
}

static struct sp_error *begin_segment(struct follower *follower)
{
    follower->begun_ns = sp_clock_ns(CLOCK_MONOTONIC);
    follower->feeding_ns = 0;
    SP_TRY(sp_ingest_begin_input(follower->ingest, follower->source));
    SP_TRY(note_run(follower, sp_ingest_status(follower->ingest).run_id));
    return feed(follower);
}

static struct sp_error *read_anew(struct follower *follower)
{
    SP_TRY(sp_ingest_checkpoint(follower->ingest));
    SP_TRY(retract(follower, sp_ingest_status(follower->ingest).run_id));
    SP_TRY(open_source(follower));
    return begin_segment(follower);
}

static bool should_read_anew(const struct follower *follower)
{
    struct sp_input_status status = sp_ingest_status(follower->ingest);
    uint64_t elapsed_ns = sp_clock_ns(CLOCK_MONOTONIC) - follower->begun_ns;
    if (status.has_late_binary)
        return elapsed_ns >= LATE_BINARY_SHARE * follower->feeding_ns;
    return status.has_late_names && elapsed_ns >= LATE_NAMES_SHARE * follower->feeding_ns;
}

static struct sp_error *feed_growth(struct follower *follower, bool is_last)
{
    SP_TRY(follower->source->operations->grow(follower->source, is_last));
    return feed(follower);
}

static struct sp_error *await_work(struct follower *follower, bool *is_over)
{
    bool has_grown = false;
    while (!has_grown && !*is_over && !should_read_anew(follower))
        SP_TRY(sp_live_input_wait(follower->input, &has_grown, is_over));
    return NULL;
}

static struct sp_error *keep_up(struct follower *follower)
{
    for (bool is_over = false; !is_over && !sp_ingest_status(follower->ingest).is_whole;) {
        if (should_read_anew(follower)) {
            SP_TRY(read_anew(follower));
            continue;
        }
        SP_TRY(commit(follower));
        SP_TRY(await_work(follower, &is_over));
        SP_TRY(begin_transaction(follower));
        SP_TRY(feed_growth(follower, false));
    }
    /* A writer that is still there may add a late binary each time, so this is tried only once. */
    struct sp_input_status status = sp_ingest_status(follower->ingest);
    if (status.has_late_binary || status.has_late_names)
        SP_TRY(read_anew(follower));
    return feed_growth(follower, true);
}

/* `*has_read` is false for a segment that is stored already. */
static struct sp_error *follow_file(struct follower *follower, bool *has_read)
{
    SP_TRY(open_source(follower));
    SP_TRY(begin_transaction(follower));
    enum sp_stored_part part;
    int64_t run_id;
    SP_TRY(sp_find_stored_part(follower->store, follower->source, &part, &run_id));
    *has_read = part != SP_STORED_ALL;
    if (part == SP_STORED_ALL)
        return note_run(follower, run_id);
    if (part == SP_STORED_START)
        SP_TRY(retract(follower, run_id));

    SP_TRY(sp_ingest_take_binaries(follower->ingest, follower->source));
    if (sp_ingest_status(follower->ingest).has_late_binary)
        SP_TRY(replace_ingest(follower));
    SP_TRY(begin_segment(follower));
    if (follower->source->operations->grow)
        SP_TRY(keep_up(follower));
    return sp_ingest_end_input(follower->ingest);
}

static struct sp_error *find_next_file(struct follower *follower, bool has_read, bool *found)
{
    SP_TRY(sp_live_input_next_file(follower->input, false, found));
    if (*found)
        return NULL;
    struct sp_source_extent extent = {.goes_on = sp_ingest_status(follower->ingest).goes_on};
    if (!has_read)
        SP_TRY(sp_source_measure(follower->source, &extent));
    return extent.goes_on ? sp_live_input_next_file(follower->input, true, found) : NULL;
}

struct sp_error *sp_follow(const struct sp_ingest_options *options, struct sp_live_input *input,
                           struct sp_connection *connection, struct sp_ingest_result *result)
{
    __attribute__((cleanup(free_follower))) struct follower follower = {
        .options = options,
        .is_threaded = sp_ingest_jobs(options) > 1,
        .input = input,
        .connection = connection};
    sp_allow_many_descriptors();
    SP_TRY(begin_transaction(&follower));
    SP_TRY(sp_store_open(connection, follower.is_threaded, &follower.store));
    SP_TRY(replace_ingest(&follower));
    for (bool found = true; found;) {
        bool has_read;
        SP_TRY(follow_file(&follower, &has_read));
        SP_TRY(commit(&follower));
        SP_TRY(find_next_file(&follower, has_read, &found));
    }
    SP_TRY(begin_transaction(&follower));
    SP_TRY(sp_ingest_finish(follower.ingest));
    *result = (struct sp_ingest_result){.run_count = follower.run_ids.count};
    result->run_ids = SP_TAKE(follower.run_ids.items);
    return NULL;
}
