#include "analyze/live/recent.h"

#include <assert.h>
#include <malloc.h>

#include "analyze/ingest/inputs.h"
#include "analyze/live/tail.h"
#include "analyze/store/store.h"
#include "analyze/store/temporary.h"
#include "formats/base/clock.h"
#include "formats/base/vector.h"

/* Kept before the span, for records that come a little after their time. */
#define MARGIN_NS (2 * SP_NS_PER_SECOND)
/* A database is renewed once it holds this much more than it must. */
#define MOST_OLD_NS (120 * SP_NS_PER_SECOND)
enum {
    MOST_OLD_SAMPLES = 30000,
    MOST_UNREAD_BYTES = 16 << 20,
    /* Renewing for what came late may take one part in this many of the time. */
    RENEWAL_SHARE = 10,
};

/* One database, and what fills it. Zeroed, it is closed. */
struct generation {
    struct sp_staged_file *file;
    struct sp_connection connection;
    struct sp_store *store;
    struct sp_ingest *ingest; /* NULL once it takes no more */
    struct sp_source *source; /* of the file that is being read, if any */
    struct sp_database *database;
    uint64_t begun_ns, cost_ns; /* of the first update */
    uint64_t first_size;        /* what that read */
    bool is_too_large;
};

struct sp_recent {
    const struct sp_ingest_options *options;
    uint64_t kept_ns;
    SP_VECTOR(struct sp_tail *) tails; /* oldest first */
    size_t begun_tails;                /* that the generation has begun to read */
    uint64_t read_size;                /* of all tails, at the last update */
    struct generation generation;
    struct sp_input_status status;
};

static void stop_ingest(struct generation *generation)
{
    sp_ingest_destroy(SP_TAKE(generation->ingest));
    sp_source_destroy(SP_TAKE(generation->source));
    sp_store_destroy(SP_TAKE(generation->store));
}

static void close_generation(struct generation *generation)
{
    stop_ingest(generation);
    sp_database_close(generation->database);
    sp_connection_close(&generation->connection);
    sp_staged_file_destroy(generation->file);
    *generation = (struct generation){0};
}

struct sp_error *sp_recent_create(const struct sp_ingest_options *options, uint64_t span_ns,
                                  struct sp_recent **recent)
{
    *recent = malloc(sizeof **recent);
    SP_TRY_ALLOC(*recent);
    **recent = (struct sp_recent){.options = options, .kept_ns = span_ns + MARGIN_NS};
    sp_allow_many_descriptors();
    return NULL;
}

/* An ingest that is reading one of them has to stop. */
static void drop_tails(struct sp_recent *recent, size_t count)
{
    if (!count)
        return;
    if (count >= recent->begun_tails)
        stop_ingest(&recent->generation);
    recent->begun_tails -= SP_MIN(count, recent->begun_tails);
    for (size_t i = 0; i < count; i++) {
        recent->read_size -= SP_MIN(recent->read_size, sp_tail_size(recent->tails.items[i]));
        sp_tail_destroy(recent->tails.items[i]);
    }
    recent->tails.count -= count;
    for (size_t i = 0; i < recent->tails.count; i++)
        recent->tails.items[i] = recent->tails.items[i + count];
}

void sp_recent_destroy(struct sp_recent *recent)
{
    if (!recent)
        return;
    close_generation(&recent->generation);
    drop_tails(recent, recent->tails.count);
    sp_vector_free(&recent->tails);
    free(recent);
}

static uint64_t horizon_at(const struct sp_recent *recent, uint64_t time_ns)
{
    return time_ns - SP_MIN(time_ns, recent->kept_ns);
}

/* A file ends where the next one starts. */
static void drop_tails_before(struct sp_recent *recent, uint64_t horizon_ns)
{
    size_t count = 0;
    while (count + 1 < recent->tails.count &&
           sp_tail_recording(recent->tails.items[count + 1])->start_ns <= horizon_ns)
        count++;
    drop_tails(recent, count);
}

struct sp_error *sp_recent_add_file(struct sp_recent *recent, int fd, const char *name,
                                    bool is_scratch)
{
    SP_AUTO(sp_tail_destroy) struct sp_tail *tail = NULL;
    SP_TRY(sp_tail_create(fd, name, is_scratch, &tail));
    const struct sp_recording recording = *sp_tail_recording(tail);
    if (recent->tails.count && memcmp(sp_tail_recording(recent->tails.items[0])->id, recording.id,
                                      sizeof recording.id) != 0)
        drop_tails(recent, recent->tails.count);
    SP_TRY(sp_vector_reserve(&recent->tails, 1));
    recent->tails.items[recent->tails.count++] = SP_TAKE(tail);
    drop_tails_before(recent, horizon_at(recent, recording.start_ns));
    return NULL;
}

static uint64_t size_of_tails(const struct sp_recent *recent)
{
    uint64_t size = 0;
    SP_FOR_EACH (tail, &recent->tails)
        size += sp_tail_size(*tail);
    return size;
}

struct sp_error *sp_recent_skip(struct sp_recent *recent)
{
    assert(recent->tails.count > 0);
    stop_ingest(&recent->generation);
    uint64_t latest_ns;
    SP_TRY(sp_tail_latest_time(recent->tails.items[recent->tails.count - 1], &latest_ns));
    uint64_t horizon_ns = horizon_at(recent, latest_ns);
    drop_tails_before(recent, horizon_ns);
    return sp_tail_forget(recent->tails.items[0], horizon_ns);
}

static bool wants_late_files(const struct sp_recent *recent)
{
    const struct generation *generation = &recent->generation;
    uint64_t age_ns = sp_clock_ns(CLOCK_MONOTONIC) - generation->begun_ns;
    return (recent->status.has_late_binary || recent->status.has_late_names) &&
           age_ns >= RENEWAL_SHARE * generation->cost_ns;
}

static bool must_renew(const struct sp_recent *recent)
{
    const struct generation *generation = &recent->generation;
    /* After a stop, or behind a recording that is quicker than its analysis, it jumps ahead. */
    uint64_t most_unread = MOST_UNREAD_BYTES + generation->first_size;
    return !generation->ingest || generation->is_too_large || wants_late_files(recent) ||
           size_of_tails(recent) > recent->read_size + most_unread;
}

bool sp_recent_is_behind(const struct sp_recent *recent)
{
    return !recent->generation.ingest || recent->begun_tails < recent->tails.count ||
           size_of_tails(recent) != recent->read_size || wants_late_files(recent);
}

static struct sp_error *open_generation(struct sp_recent *recent)
{
    struct generation *generation = &recent->generation;
    close_generation(generation);
    /* Each generation has new threads, and the heaps of the old ones would stay as they are. */
    malloc_trim(0);
    SP_TRY(sp_recent_skip(recent));
    recent->begun_tails = 0;
    generation->begun_ns = sp_clock_ns(CLOCK_MONOTONIC);
    generation->first_size = size_of_tails(recent);
    SP_TRY(sp_create_temporary_database(&generation->file));
    SP_TRY(sp_connection_open_staged(&generation->connection, generation->file->staging_path));
    SP_TRY(sp_connection_begin(&generation->connection));
    SP_TRY(sp_store_open(&generation->connection, sp_ingest_jobs(recent->options) > 1,
                         &generation->store));
    return sp_ingest_create(recent->options, generation->store, 0, &generation->ingest);
}

static struct sp_error *feed_growth(struct generation *generation, bool is_last)
{
    SP_TRY(generation->source->operations->grow(generation->source, is_last));
    SP_TRY(sp_ingest_feed(generation->ingest));
    return NULL;
}

/* What came late for one file is still missing when the next has begun. */
static void note_status(struct sp_recent *recent)
{
    struct sp_input_status status = sp_ingest_status(recent->generation.ingest);
    status.has_late_binary |= recent->status.has_late_binary;
    status.has_late_names |= recent->status.has_late_names;
    recent->status = status;
}

static struct sp_error *end_file(struct sp_recent *recent)
{
    struct generation *generation = &recent->generation;
    if (!generation->source)
        return NULL;
    SP_TRY(feed_growth(generation, true));
    note_status(recent);
    SP_TRY(sp_ingest_end_input(generation->ingest));
    sp_source_destroy(SP_TAKE(generation->source));
    return NULL;
}

static struct sp_error *feed(struct sp_recent *recent, bool is_over)
{
    struct generation *generation = &recent->generation;
    if (generation->source)
        SP_TRY(feed_growth(generation, false));
    while (recent->begun_tails < recent->tails.count) {
        SP_TRY(end_file(recent));
        SP_TRY(sp_tail_source(recent->tails.items[recent->begun_tails++],
                              sp_ingest_jobs(recent->options) > 1, &generation->source));
        SP_TRY(sp_ingest_begin_input(generation->ingest, generation->source));
        SP_TRY(sp_ingest_feed(generation->ingest));
    }
    note_status(recent);
    if (is_over || recent->status.is_whole)
        SP_TRY(end_file(recent));
    return NULL;
}

static struct sp_error *check_size(struct sp_recent *recent)
{
    struct generation *generation = &recent->generation;
    int64_t samples, stored_ns;
    SP_TRY(sp_database_integer(generation->database, "SELECT sum(samples) FROM _events", &samples));
    SP_TRY(sp_database_integer(generation->database,
                               "SELECT max(end_ns) - min(start_ns) FROM _segments", &stored_ns));
    double old_ns = (double)stored_ns - (double)recent->kept_ns;
    generation->is_too_large =
        old_ns > (double)recent->kept_ns &&
        (old_ns > MOST_OLD_NS || (double)samples * old_ns / (double)stored_ns > MOST_OLD_SAMPLES);
    return NULL;
}

struct sp_error *sp_recent_update(struct sp_recent *recent, bool is_over)
{
    struct generation *generation = &recent->generation;
    bool renews = must_renew(recent);
    /* A reader's lock would keep the writer out. */
    sp_database_close(SP_TAKE(generation->database));
    if (renews) {
        recent->status = (struct sp_input_status){0};
        SP_TRY(open_generation(recent));
    } else {
        SP_TRY(sp_connection_begin(&generation->connection));
    }
    recent->read_size = size_of_tails(recent);
    SP_TRY(feed(recent, is_over));
    SP_TRY(sp_ingest_checkpoint(generation->ingest));
    SP_TRY(sp_connection_commit(&generation->connection));
    if (renews)
        generation->cost_ns = sp_clock_ns(CLOCK_MONOTONIC) - generation->begun_ns;
    SP_TRY(
        sp_database_open(generation->file->staging_path, "the recording", &generation->database));
    return check_size(recent);
}

const struct sp_database *sp_recent_database(const struct sp_recent *recent)
{
    return recent->generation.database;
}

struct sp_input_status sp_recent_status(const struct sp_recent *recent)
{
    return recent->status;
}
