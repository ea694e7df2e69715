#include "analyze/store/bulk_load.h"

#include <assert.h>

#include "analyze/store/btree.h"
#include "formats/base/vector.h"
#include "schema/schema.h"

/* Sorting takes 24 bytes a sample. With more samples, SQLite sorts them in temporary files. */
enum {
    MOST_SORTED_SAMPLES = 1 << 22
};

/* Its place is its sample's id less 1. An id that no sample has leaves a zeroed one. */
struct sample_key {
    int64_t time_ns;
    uint32_t stack_id, thread_id;
};

struct sp_bulk_load {
    struct sp_connection *connection;
    bool is_open[SP_TABLE_COUNT];
    struct sp_btree *trees[SP_TABLE_COUNT]; /* NULL until the first row */
    SP_VECTOR(struct sample_key) keys;
    bool has_too_many_keys;
};

struct sp_error *sp_bulk_load_create(struct sp_connection *connection, struct sp_bulk_load **load)
{
    SP_TRY_ALLOC(*load = calloc(1, sizeof **load));
    (*load)->connection = connection;
    (*load)->is_open[SP_TABLE_FRAMES] = true;
    (*load)->is_open[SP_TABLE_STACKS] = true;
    (*load)->is_open[SP_TABLE_SAMPLES] = true;
    (*load)->is_open[SP_TABLE_WAITS] = true;
    return NULL;
}

void sp_bulk_load_destroy(struct sp_bulk_load *load)
{
    if (!load)
        return;
    for (int table = 0; table < SP_TABLE_COUNT; table++)
        sp_btree_destroy(load->trees[table]);
    sp_vector_free(&load->keys);
    free(load);
}

bool sp_bulk_load_takes(const struct sp_bulk_load *load, enum sp_store_table table)
{
    return load->is_open[table];
}

static struct sp_error *keep_keys(struct sp_bulk_load *load, const struct sp_sample_row *samples,
                                  size_t count)
{
    if (samples[count - 1].sample_id > MOST_SORTED_SAMPLES) {
        load->has_too_many_keys = true;
        sp_vector_free(&load->keys);
        return NULL;
    }
    for (size_t i = 0; i < count; i++) {
        const struct sp_sample_row *sample = &samples[i];
        assert(sample->stack_id <= UINT32_MAX && sample->thread_id <= UINT32_MAX);
        SP_TRY(sp_vector_resize(&load->keys, (size_t)sample->sample_id));
        load->keys.items[sample->sample_id - 1] = (struct sample_key){
            sample->time_ns, (uint32_t)sample->stack_id, (uint32_t)sample->thread_id};
    }
    return NULL;
}

struct sp_error *sp_bulk_load_add(struct sp_bulk_load *load, enum sp_store_table table,
                                  const void *rows, size_t count)
{
    assert(load->is_open[table] && count > 0);
    const struct sp_table_definition *definition = &sp_table_definitions[table];
    if (!load->trees[table])
        SP_TRY(sp_btree_create(load->connection, false, &load->trees[table]));
    for (size_t i = 0; i < count; i++) {
        const char *row = (const char *)rows + i * definition->row_size;
        SP_TRY(sp_btree_add_row(load->trees[table], definition, row));
    }
    return table == SP_TABLE_SAMPLES ? keep_keys(load, rows, count) : NULL;
}

enum sample_order {
    BY_STACK,
    BY_THREAD
};

static uint32_t first_column(const struct sample_key *key, enum sample_order order)
{
    return order == BY_STACK ? key->stack_id : key->thread_id;
}

/* Gives the places of the keys, sorted by the index's first column and then by sample. Ids are
 * dense, so counting does it. */
static struct sp_error *sort_by_first_column(const struct sp_bulk_load *load,
                                             enum sample_order order, uint32_t *places)
{
    size_t largest = 0;
    SP_FOR_EACH (key, &load->keys)
        largest = SP_MAX(largest, first_column(key, order));
    SP_AUTO_FREE uint32_t *starts = calloc(largest + 2, sizeof *starts);
    SP_TRY_ALLOC(starts);
    SP_FOR_EACH (key, &load->keys)
        starts[(size_t)first_column(key, order) + 1]++;
    for (size_t id = 1; id <= largest; id++)
        starts[id] += starts[id - 1];
    for (uint32_t place = 0; place < load->keys.count; place++)
        places[starts[first_column(&load->keys.items[place], order)]++] = place;
    return NULL;
}

static bool is_earlier(const struct sample_key *a, const struct sample_key *b)
{
    if (a->thread_id != b->thread_id)
        return a->thread_id < b->thread_id;
    return a->time_ns < b->time_ns;
}

/* A stable merge sort. A thread's samples are nearly in order, so nearly every merge is skipped. */
static void sort_by_time(const struct sample_key *keys, uint32_t *places, size_t count,
                         uint32_t *spare)
{
    if (count < 2)
        return;
    size_t half = count / 2;
    sort_by_time(keys, places, half, spare);
    sort_by_time(keys, places + half, count - half, spare);
    if (!is_earlier(&keys[places[half]], &keys[places[half - 1]]))
        return;
    memcpy(spare, places, half * sizeof *places);
    size_t left = 0, right = half;
    for (uint32_t *out = places; left < half; out++) {
        if (right < count && is_earlier(&keys[places[right]], &keys[spare[left]]))
            *out = places[right++];
        else
            *out = spare[left++];
    }
}

static struct sp_error *write_index_by_stack(struct sp_bulk_load *load, uint32_t *places)
{
    SP_TRY(sort_by_first_column(load, BY_STACK, places));
    SP_AUTO(sp_btree_destroy) struct sp_btree *tree = NULL;
    SP_TRY(sp_btree_create(load->connection, true, &tree));
    for (size_t i = 0; i < load->keys.count; i++) {
        const struct sample_key *key = &load->keys.items[places[i]];
        const int64_t entry[] = {key->stack_id, places[i] + 1};
        if (key->stack_id)
            SP_TRY(sp_btree_add_entry(tree, entry, SP_COUNT_OF(entry)));
    }
    return sp_btree_finish(tree, "_samples_by_stack");
}

static struct sp_error *write_index_by_thread(struct sp_bulk_load *load, uint32_t *places)
{
    SP_AUTO_FREE uint32_t *spare = calloc(load->keys.count, sizeof *spare);
    SP_TRY_ALLOC(spare);
    SP_TRY(sort_by_first_column(load, BY_THREAD, places));
    sort_by_time(load->keys.items, places, load->keys.count, spare);
    SP_AUTO(sp_btree_destroy) struct sp_btree *tree = NULL;
    SP_TRY(sp_btree_create(load->connection, true, &tree));
    for (size_t i = 0; i < load->keys.count; i++) {
        const struct sample_key *key = &load->keys.items[places[i]];
        const int64_t entry[] = {key->thread_id, key->time_ns, places[i] + 1};
        if (key->stack_id)
            SP_TRY(sp_btree_add_entry(tree, entry, SP_COUNT_OF(entry)));
    }
    return sp_btree_finish(tree, "_samples_by_thread");
}

/* The table still looks empty, so SQLite makes empty indexes, which are then filled. */
static struct sp_error *index_samples(struct sp_bulk_load *load)
{
    if (load->has_too_many_keys)
        return NULL;
    SP_TRY(sp_connection_run(load->connection, sp_schema_indexes, 0, NULL));
    SP_AUTO_FREE uint32_t *places = calloc(load->keys.count, sizeof *places);
    SP_TRY_ALLOC(places);
    SP_TRY(write_index_by_stack(load, places));
    SP_TRY(write_index_by_thread(load, places));
    sp_vector_free(&load->keys);
    return NULL;
}

struct sp_error *sp_bulk_load_settle(struct sp_bulk_load *load)
{
    for (int table = 0; table < SP_TABLE_COUNT; table++) {
        if (!load->trees[table])
            continue;
        SP_AUTO(sp_btree_destroy) struct sp_btree *tree = SP_TAKE(load->trees[table]);
        load->is_open[table] = false;
        if (table == SP_TABLE_SAMPLES)
            SP_TRY(index_samples(load));
        SP_TRY(sp_btree_finish(tree, sp_table_definitions[table].name));
    }
    return NULL;
}
