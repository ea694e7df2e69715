#include "analyze/store/store.h"

#include <assert.h>
#include <stdio.h>

#include "analyze/store/migrate.h"
#include "formats/base/arena.h"
#include "formats/base/queue.h"
#include "formats/base/text.h"
#include "schema/schema.h"

enum {
    BATCH_ROWS = 2048,
    BATCH_TEXT_SIZE = 1 << 18,
    BATCHES_AHEAD = 48
};

/* Rows of one table, or else statements to run. */
struct batch {
    const char *sql;
    struct sp_sql_parameters parameters;
    enum sp_table table;
    size_t row_count, text_size;
    struct sp_arena text;
    union sp_value values[];
};

struct sp_store {
    struct sp_connection *connection;
    bool may_have_rows[SP_TABLE_COUNT];
    bool has_indexes;
    int64_t marked_run_id, marked_segment; /* the segment is SP_NULL unless one is retractable */
    struct batch *open_batches[SP_TABLE_COUNT];
    uint8_t column_counts[SP_TABLE_COUNT];
    bool has_text[SP_TABLE_COUNT];

    bool thread_wanted, thread_running;
    pthread_t thread;
    struct sp_queue queue;
    struct sp_error *thread_error;
};

static void destroy_batch(struct batch *batch)
{
    if (batch)
        sp_arena_free(&batch->text);
    free(batch);
}

static struct sp_error *write_batch(struct sp_store *store, struct batch *batch)
{
    struct sp_error *error =
        batch->sql ? sp_connection_run_with(store->connection, batch->sql, batch->parameters)
                   : sp_connection_insert(store->connection, batch->table, batch->values,
                                          batch->row_count);
    destroy_batch(batch);
    return error;
}

static void *write_batches(void *argument)
{
    struct sp_store *store = argument;
    for (struct batch *batch; (batch = sp_queue_take(&store->queue));) {
        if (store->thread_error)
            destroy_batch(batch);
        else if ((store->thread_error = write_batch(store, batch)))
            sp_queue_close(&store->queue);
    }
    return NULL;
}

/* Afterwards the connection is the caller's. */
static struct sp_error *stop_thread(struct sp_store *store)
{
    if (store->thread_running) {
        sp_queue_close(&store->queue);
        pthread_join(store->thread, NULL);
        store->thread_running = false;
    }
    return SP_TAKE(store->thread_error);
}

static struct sp_error *submit(struct sp_store *store, struct batch *batch)
{
    if (store->thread_wanted && !store->thread_running) {
        store->queue = SP_QUEUE_OF(BATCHES_AHEAD);
        store->thread_running = pthread_create(&store->thread, NULL, write_batches, store) == 0;
    }
    if (!store->thread_running)
        return write_batch(store, batch);
    if (sp_queue_put(&store->queue, batch))
        return NULL;
    destroy_batch(batch);
    return stop_thread(store);
}

static struct sp_error *submit_open_batches(struct sp_store *store)
{
    for (int table = 0; table < SP_TABLE_COUNT; table++)
        if (store->open_batches[table])
            SP_TRY(submit(store, SP_TAKE(store->open_batches[table])));
    return NULL;
}

struct sp_error *sp_store_run(struct sp_store *store, const char *sql,
                              struct sp_sql_parameters parameters)
{
    SP_TRY(submit_open_batches(store));
    struct batch *batch = malloc(sizeof *batch);
    SP_TRY_ALLOC(batch);
    *batch = (struct batch){.sql = sql, .parameters = parameters};
    return submit(store, batch);
}

static struct sp_error *submit_sql(struct sp_store *store, const char *sql, int64_t parameter)
{
    return sp_store_run(store, sql, (struct sp_sql_parameters){.first = parameter});
}

struct sp_error *sp_store_flush(struct sp_store *store)
{
    SP_TRY(submit_open_batches(store));
    return stop_thread(store);
}

#define TEXT_OF(number) #number
#define SET_PRAGMA(name, number) "PRAGMA " name " = " TEXT_OF(number) ";"

static struct sp_error *upgrade(struct sp_connection *connection)
{
    int64_t version;
    SP_TRY(sp_connection_run(connection, "PRAGMA user_version", 0, &version));
    if (version < 1 || version > SP_SCHEMA_VERSION)
        return sp_error_bad_data("the database has the unknown version %d", (int)version);
    /* What a migration replaces may be secret, and must not stay in the file's free space. */
    if (version < SP_SCHEMA_VERSION)
        SP_TRY(sp_connection_run(connection, "PRAGMA secure_delete = ON", 0, NULL));
    return sp_error_context(
        sp_connection_check(connection, sp_migrate_file(connection->handle, (int)version)),
        "cannot upgrade the database from version %d", (int)version);
}

/* A writer that was killed has made the mark before its segment, and none after. */
static struct sp_error *close_abandoned_mark(struct sp_store *store)
{
    int64_t is_abandoned;
    SP_TRY(sp_connection_run(store->connection,
                             "SELECT NOT is_after FROM _marks ORDER BY mark_id DESC LIMIT 1", 0,
                             &is_abandoned));
    return is_abandoned ? sp_store_end_retractable(store, true) : NULL;
}

struct sp_error *sp_store_open(struct sp_connection *connection, bool threaded,
                               struct sp_store **store)
{
    SP_AUTO(sp_store_destroy) struct sp_store *new = calloc(1, sizeof *new);
    SP_TRY_ALLOC(new);
    new->connection = connection;
    new->thread_wanted = threaded;
    for (int table = 0; table < SP_TABLE_COUNT; table++) {
        new->column_counts[table] = (uint8_t)strlen(sp_tables[table].types);
        new->has_text[table] = strpbrk(sp_tables[table].types, "td");
    }
    int64_t objects;
    SP_TRY(sp_connection_run(connection, "SELECT count(*) FROM sqlite_master", 0, &objects));
    new->marked_segment = SP_NULL;
    if (!objects) {
        SP_TRY(submit_sql(new,
                          SET_PRAGMA("application_id", SP_APPLICATION_ID)
                              SET_PRAGMA("user_version", SP_SCHEMA_VERSION),
                          0));
        SP_TRY(submit_sql(new, sp_schema_tables, 0));
        SP_TRY(submit_sql(new, sp_schema_views, 0));
    } else {
        for (int table = 0; table < SP_TABLE_COUNT; table++)
            new->may_have_rows[table] = true;
        SP_TRY(upgrade(connection));
        SP_TRY(close_abandoned_mark(new));
    }
    *store = SP_TAKE(new);
    return NULL;
}

void sp_store_destroy(struct sp_store *store)
{
    if (!store)
        return;
    sp_error_destroy(stop_thread(store));
    for (int table = 0; table < SP_TABLE_COUNT; table++)
        destroy_batch(store->open_batches[table]);
    free(store);
}

static struct sp_error *copy_text(struct batch *batch, const char *types, union sp_value *row)
{
    for (; *types; types++, row++) {
        if (*types == 'i' || !row->text)
            continue;
        SP_AUTO_BUFFER struct sp_buffer valid = {0};
        if (*types == 't' && !sp_is_utf8(row->text)) {
            sp_append_utf8(&valid, row->text);
            SP_TRY_ALLOC(row->text = sp_buffer_string(&valid));
        }
        size_t length = strlen(row->text);
        SP_TRY_ALLOC(row->text = sp_arena_copy(&batch->text, row->text, length));
        batch->text_size += length;
    }
    return NULL;
}

struct sp_error *sp_store_add(struct sp_store *store, enum sp_table table, const void *row)
{
    size_t columns = store->column_counts[table];
    struct batch *batch = store->open_batches[table];
    if (!batch) {
        SP_TRY_ALLOC(batch = malloc(sizeof *batch + BATCH_ROWS * columns * sizeof *batch->values));
        *batch = (struct batch){.table = table};
        store->open_batches[table] = batch;
        store->may_have_rows[table] = true;
    }
    union sp_value *values = batch->values + batch->row_count * columns;
    memcpy(values, row, columns * sizeof *values);
    if (store->has_text[table])
        SP_TRY(copy_text(batch, sp_tables[table].types, values));
    bool full = ++batch->row_count == BATCH_ROWS || batch->text_size >= BATCH_TEXT_SIZE;
    return full ? submit(store, SP_TAKE(store->open_batches[table])) : NULL;
}

struct sp_error *sp_store_recall(struct sp_store *store, enum sp_table table, int64_t run_id,
                                 sp_recall_visitor *visit, void *context)
{
    return sp_store_select(store, table, sp_tables[table].recall,
                           (struct sp_sql_parameters){.first = run_id}, visit, context);
}

struct sp_error *sp_store_select(struct sp_store *store, enum sp_table table, const char *sql,
                                 struct sp_sql_parameters parameters, sp_recall_visitor *visit,
                                 void *context)
{
    if (!store->may_have_rows[table])
        return NULL;
    SP_TRY(sp_store_flush(store));
    return sp_connection_select(store->connection, table, sql, parameters, visit, context);
}

static struct sp_error *take_segment(void *segment, const void *row)
{
    memcpy(segment, row, sizeof(struct sp_segment_row));
    return NULL;
}

struct sp_error *sp_store_find_segment(struct sp_store *store, const char *recording_id,
                                       uint32_t segment, struct sp_segment_row *row, bool *found)
{
    *row = (struct sp_segment_row){0};
    SP_TRY(sp_store_select(store, SP_TABLE_SEGMENTS,
                           "SELECT s.* FROM _runs CROSS JOIN _segments s USING (run_id)"
                           " WHERE segment = ?1 AND recording_id = ?3",
                           (struct sp_sql_parameters){.first = segment, .text = recording_id},
                           take_segment, row));
    *found = row->run_id != 0;
    return NULL;
}

struct sp_error *sp_store_last_id(struct sp_store *store, enum sp_table table, int64_t *id)
{
    *id = 0;
    if (!store->may_have_rows[table])
        return NULL;
    char sql[64];
    snprintf(sql, sizeof sql, "SELECT max(rowid) FROM %s", sp_tables[table].name);
    SP_TRY(sp_store_flush(store));
    SP_TRY(sp_connection_run(store->connection, sql, 0, id));
    return *id < 0 || *id > INT64_MAX / 2 ? sp_store_damage(table) : NULL;
}

struct sp_error *sp_store_damage(enum sp_table table)
{
    return sp_error_bad_data("the database's table %s is damaged, or was changed by hand",
                             sp_tables[table].name);
}

struct sp_error *sp_store_end_samples(struct sp_store *store)
{
    if (store->has_indexes)
        return NULL;
    store->has_indexes = true;
    return submit_sql(store, sp_schema_indexes, 0);
}

struct sp_error *sp_store_assess_run(struct sp_store *store, int64_t run_id)
{
    return submit_sql(store, sp_schema_assessment, run_id);
}

#define FORGET_MARKS                                                                               \
    "DELETE FROM _marked_rows WHERE mark_id IN"                                                    \
    " (SELECT mark_id FROM _marks WHERE run_id = ?1 AND segment = ?2);"                            \
    "DELETE FROM _marks WHERE run_id = ?1 AND segment = ?2;"

struct sp_error *sp_store_begin_retractable(struct sp_store *store, int64_t run_id,
                                            uint32_t segment)
{
    assert(store->marked_segment == SP_NULL);
    store->marked_run_id = run_id;
    store->marked_segment = segment;
    SP_TRY(sp_store_run(
        store, FORGET_MARKS "INSERT INTO _marks (run_id, segment, is_after) VALUES (?1, ?2, FALSE)",
        (struct sp_sql_parameters){.first = run_id, .second = segment}));
    return submit_sql(store, sp_schema_marks, 0);
}

struct sp_error *sp_store_end_retractable(struct sp_store *store, bool is_unfinished)
{
    const struct sp_sql_parameters segment = {.first = store->marked_run_id,
                                              .second = store->marked_segment};
    store->marked_segment = SP_NULL;
    if (!is_unfinished)
        return sp_store_run(
            store, FORGET_MARKS "UPDATE _gaps SET segment = NULL WHERE segment = -1", segment);
    SP_TRY(submit_sql(store,
                      "INSERT INTO _marks (run_id, segment, is_after)"
                      " SELECT run_id, segment, TRUE FROM _marks ORDER BY mark_id DESC LIMIT 1",
                      0));
    return submit_sql(store, sp_schema_marks, 0);
}

bool sp_store_is_retractable(const struct sp_store *store)
{
    return store->marked_segment != SP_NULL;
}
