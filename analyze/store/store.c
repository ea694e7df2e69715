#include "analyze/store/store.h"

#include <assert.h>
#include <stdio.h>

#include "analyze/store/bulk_load.h"
#include "analyze/store/migrate.h"
#include "formats/base/queue.h"
#include "schema/schema.h"

enum {
    BATCH_ROWS = 2048,
    BATCH_CONTENTS_SIZE = 120000,
    BATCHES_AHEAD = 32
};

/* Rows of one table, or else statements to run. */
struct batch {
    const char *sql;
    struct sp_sql_parameters parameters;
    enum sp_store_table table;
    size_t row_count, contents_size;
    struct sp_arena contents;
    _Alignas(int64_t) char rows[];
};

struct sp_store {
    struct sp_row_receiver *receiver; /* NULL if there is a database */
    bool may_have_rows[SP_TABLE_COUNT];
    bool has_indexes;
    int64_t marked_run_id, marked_segment; /* the segment is SP_NULL unless one is retractable */
    struct batch *open_batches[SP_TABLE_COUNT];

    bool thread_wanted, thread_running;
    pthread_t thread;
    struct sp_queue queue;
    struct sp_error *thread_error;

    /* While the thread runs, these are used under the lock. */
    pthread_mutex_t lock;
    struct sp_connection *connection;
    struct sp_bulk_load *bulk_load; /* NULL unless the file is staged and was empty */
};

static void destroy_batch(struct batch *batch)
{
    if (batch)
        sp_arena_free(&batch->contents);
    free(batch);
}

/* Lets SQL see every row that has been written. */
static struct sp_error *settle(struct sp_store *store)
{
    return store->bulk_load ? sp_bulk_load_settle(store->bulk_load) : NULL;
}

static bool is_loaded_in_bulk(const struct sp_store *store, enum sp_store_table table)
{
    return store->bulk_load && sp_bulk_load_takes(store->bulk_load, table);
}

static struct sp_error *carry_out(struct sp_store *store, const struct batch *batch)
{
    if (batch->sql) {
        SP_TRY(settle(store));
        return sp_connection_run_with(store->connection, batch->sql, batch->parameters);
    }
    if (is_loaded_in_bulk(store, batch->table))
        return sp_bulk_load_add(store->bulk_load, batch->table, batch->rows, batch->row_count);
    return sp_connection_insert(store->connection, batch->table, batch->rows, batch->row_count);
}

static struct sp_error *write_batch(struct sp_store *store, struct batch *batch)
{
    pthread_mutex_lock(&store->lock);
    struct sp_error *error = carry_out(store, batch);
    pthread_mutex_unlock(&store->lock);
    destroy_batch(batch);
    return error;
}

static void *write_batches(void *argument)
{
    struct sp_store *store = argument;
    for (;;) {
        struct batch *batch = sp_queue_take(&store->queue);
        if (!batch)
            return NULL;
        if (store->thread_error) {
            destroy_batch(batch);
            continue;
        }
        store->thread_error = write_batch(store, batch);
        if (store->thread_error)
            sp_queue_close(&store->queue);
    }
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
    if (store->receiver)
        return NULL;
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

static struct sp_error *await_batches(struct sp_store *store)
{
    SP_TRY(submit_open_batches(store));
    return stop_thread(store);
}

struct sp_error *sp_store_flush(struct sp_store *store)
{
    SP_TRY(await_batches(store));
    SP_TRY(settle(store));
    /* The caller may now publish the file, or write to it. */
    sp_bulk_load_destroy(SP_TAKE(store->bulk_load));
    return NULL;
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

static struct sp_error *create_schema(struct sp_store *store)
{
    if (store->connection->is_staged)
        SP_TRY(sp_bulk_load_create(store->connection, &store->bulk_load));
    SP_TRY(submit_sql(store,
                      SET_PRAGMA("application_id", SP_APPLICATION_ID)
                          SET_PRAGMA("user_version", SP_SCHEMA_VERSION),
                      0));
    SP_TRY(submit_sql(store, sp_schema_tables, 0));
    return submit_sql(store, sp_schema_views, 0);
}

struct sp_error *sp_store_open(struct sp_connection *connection, bool threaded,
                               struct sp_store **store)
{
    SP_AUTO(sp_store_destroy) struct sp_store *new = malloc(sizeof *new);
    SP_TRY_ALLOC(new);
    *new = (struct sp_store){.marked_segment = SP_NULL,
                             .thread_wanted = threaded,
                             .lock = PTHREAD_MUTEX_INITIALIZER,
                             .connection = connection};
    int64_t objects;
    SP_TRY(sp_connection_run(connection, "SELECT count(*) FROM sqlite_master", 0, &objects));
    if (!objects) {
        SP_TRY(create_schema(new));
    } else {
        for (int table = 0; table < SP_TABLE_COUNT; table++)
            new->may_have_rows[table] = true;
        SP_TRY(upgrade(connection));
        SP_TRY(close_abandoned_mark(new));
    }
    *store = SP_TAKE(new);
    return NULL;
}

struct sp_error *sp_store_open_receiver(struct sp_row_receiver *receiver, struct sp_store **store)
{
    SP_TRY_ALLOC(*store = malloc(sizeof **store));
    **store = (struct sp_store){.receiver = receiver, .marked_segment = SP_NULL};
    return NULL;
}

void sp_store_destroy(struct sp_store *store)
{
    if (!store)
        return;
    sp_error_destroy(stop_thread(store));
    for (int table = 0; table < SP_TABLE_COUNT; table++)
        destroy_batch(store->open_batches[table]);
    sp_bulk_load_destroy(store->bulk_load);
    free(store);
}

struct sp_error *sp_store_add_to(struct sp_store *store, enum sp_store_table table, const void *row)
{
    if (store->receiver)
        return store->receiver->take(store->receiver, table, row);
    size_t row_size = sp_table_definitions[table].row_size;
    struct batch *batch = store->open_batches[table];
    if (!batch) {
        SP_TRY_ALLOC(batch = malloc(sizeof *batch + BATCH_ROWS * row_size));
        *batch = (struct batch){.table = table};
        store->open_batches[table] = batch;
        store->may_have_rows[table] = true;
    }
    void *copy = memcpy(batch->rows + batch->row_count * row_size, row, row_size);
    SP_TRY(sp_copy_row_contents(table, copy, &batch->contents, &batch->contents_size));
    batch->row_count++;
    if (batch->row_count < BATCH_ROWS && batch->contents_size < BATCH_CONTENTS_SIZE)
        return NULL;
    return submit(store, SP_TAKE(store->open_batches[table]));
}

static struct sp_error *prepare_to_read(struct sp_store *store, enum sp_store_table table)
{
    SP_TRY(await_batches(store));
    return is_loaded_in_bulk(store, table) ? settle(store) : NULL;
}

struct sp_error *sp_store_select(struct sp_store *store, enum sp_store_table table,
                                 const char *clauses, struct sp_sql_parameters parameters,
                                 sp_stored_row_visitor *visit, void *context)
{
    if (!store->may_have_rows[table])
        return NULL;
    SP_TRY(prepare_to_read(store, table));
    return sp_connection_select(store->connection, table, clauses, parameters, visit, context);
}

struct sp_error *sp_store_select_written(struct sp_store *store, enum sp_store_table table,
                                         const char *clauses, struct sp_sql_parameters parameters,
                                         sp_stored_row_visitor *visit, void *context)
{
    pthread_mutex_lock(&store->lock);
    struct sp_error *error =
        sp_connection_select(store->connection, table, clauses, parameters, visit, context);
    pthread_mutex_unlock(&store->lock);
    return error;
}

struct fetching {
    sp_stored_row_visitor *visit;
    void *context;
    bool found;
};

static struct sp_error *visit_fetched(void *context, const void *row)
{
    struct fetching *fetching = context;
    fetching->found = true;
    return fetching->visit(fetching->context, row);
}

struct sp_error *sp_store_fetch(struct sp_store *store, enum sp_store_table table, int64_t id,
                                sp_stored_row_visitor *visit, void *context)
{
    struct fetching fetching = {visit, context, false};
    pthread_mutex_lock(&store->lock);
    struct sp_error *error =
        sp_connection_fetch(store->connection, table, id, visit_fetched, &fetching);
    pthread_mutex_unlock(&store->lock);
    SP_TRY(error);
    return fetching.found ? NULL : sp_store_damage(table);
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
                           "WHERE segment = ?1 AND run_id IN"
                           " (SELECT run_id FROM _runs WHERE recording_id = ?3)",
                           (struct sp_sql_parameters){.first = segment, .text = recording_id},
                           take_segment, row));
    *found = row->run_id != 0;
    return NULL;
}

struct sp_error *sp_store_last_id(struct sp_store *store, enum sp_store_table table, int64_t *id)
{
    *id = 0;
    if (!store->may_have_rows[table])
        return NULL;
    char sql[64];
    snprintf(sql, sizeof sql, "SELECT max(rowid) FROM %s", sp_table_definitions[table].name);
    SP_TRY(prepare_to_read(store, table));
    SP_TRY(sp_connection_run(store->connection, sql, 0, id));
    return *id < 0 || *id > INT64_MAX / 2 ? sp_store_damage(table) : NULL;
}

struct sp_error *sp_store_damage(enum sp_store_table table)
{
    return sp_error_bad_data("the database's table %s is damaged, or was changed by hand",
                             sp_table_definitions[table].name);
}

struct sp_error *sp_store_end_samples(struct sp_store *store)
{
    if (store->has_indexes)
        return NULL;
    store->has_indexes = true;
    /* Samples that came now would have to go into indexes that are there already. */
    if (!store->may_have_rows[SP_TABLE_SAMPLES])
        SP_TRY(sp_store_flush(store));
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
