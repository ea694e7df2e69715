#include "analyze/store/digests.h"

#include "formats/base/interner.h"

enum {
    DIGESTS_IN_A_ROW = 1000,
    MOST_ROWS = INT32_MAX,
};

void sp_digests_free(struct sp_digests *digests)
{
    sp_vector_free(&digests->by_id);
    free(SP_TAKE(digests->slots));
}

uint32_t sp_digest(const void *key, size_t size)
{
    uint32_t digest = (uint32_t)(sp_hash(key, size) >> 32);
    return digest == SP_NO_DIGEST ? 1 : digest;
}

struct sp_error *sp_digests_add(struct sp_digests *digests, uint32_t digest)
{
    if (digests->by_id.count == MOST_ROWS)
        return sp_error_bad_data("the table %s has reached its limit of %d rows",
                                 sp_table_definitions[digests->table].name, MOST_ROWS);
    return sp_vector_push(&digests->by_id, digest);
}

/* One that does not follow on is left out, and its digests are worked out again. */
static struct sp_error *take_stored_digests(void *context, const void *stored)
{
    struct sp_digests *digests = context;
    const struct sp_digests_row *row = stored;
    size_t count = row->digests.size / sizeof(uint32_t);
    if (!count || row->first_id != (int64_t)digests->by_id.count + 1)
        return NULL;
    SP_TRY(sp_vector_reserve(&digests->by_id, count));
    memcpy(&digests->by_id.items[digests->by_id.count], row->digests.data,
           count * sizeof(uint32_t));
    digests->by_id.count += count;
    return NULL;
}

struct catching_up {
    struct sp_digests *digests;
    sp_row_digester *digest_row;
    void *context;
};

static struct sp_error *digest_stored_row(void *context, const void *row)
{
    const struct catching_up *catching_up = context;
    struct sp_digests *digests = catching_up->digests;
    int64_t id = *sp_integer_in(row, &sp_table_definitions[digests->table].columns[0]);
    if (id != (int64_t)digests->by_id.count + 1)
        return sp_store_damage(digests->table);
    uint32_t digest;
    SP_TRY(catching_up->digest_row(catching_up->context, row, &digest));
    return sp_digests_add(digests, digest);
}

static struct sp_error *fill_slots(struct sp_digests *digests)
{
    digests->stored_count = digests->by_id.count;
    if (!digests->stored_count)
        return NULL;
    digests->slot_count = 2;
    while (digests->slot_count < digests->stored_count + digests->stored_count / 2 + 1)
        digests->slot_count *= 2;
    SP_TRY_ALLOC(digests->slots = calloc(digests->slot_count, sizeof *digests->slots));
    size_t mask = digests->slot_count - 1;
    for (uint32_t id = 1; id <= digests->stored_count; id++) {
        size_t slot = digests->by_id.items[id - 1];
        if (slot == SP_NO_DIGEST)
            continue;
        while (digests->slots[slot & mask])
            slot++;
        digests->slots[slot & mask] = id;
    }
    return NULL;
}

struct sp_error *sp_digests_load(struct sp_digests *digests, sp_row_digester *digest_row,
                                 void *context)
{
    const char *name = sp_table_definitions[digests->table].name;
    int64_t last_id;
    SP_TRY(sp_store_last_id(digests->store, digests->table, &last_id));
    SP_TRY(sp_store_select(digests->store, SP_TABLE_DIGESTS, "WHERE source = ?3 ORDER BY first_id",
                           (struct sp_sql_parameters){.text = name}, take_stored_digests, digests));
    if ((int64_t)digests->by_id.count > last_id)
        return sp_store_damage(digests->table);
    digests->written_count = digests->by_id.count;

    struct catching_up catching_up = {digests, digest_row, context};
    SP_TRY(sp_store_select(digests->store, digests->table, "WHERE rowid > ?1 ORDER BY rowid",
                           (struct sp_sql_parameters){.first = (int64_t)digests->by_id.count},
                           digest_stored_row, &catching_up));
    return fill_slots(digests);
}

uint32_t sp_digests_next_match(const struct sp_digests *digests, struct sp_digest_search *search)
{
    if (!digests->slots)
        return 0;
    for (;;) {
        uint32_t id = digests->slots[(search->digest + search->probes) & (digests->slot_count - 1)];
        search->probes++;
        if (!id || digests->by_id.items[id - 1] == search->digest)
            return id;
    }
}

/* The last row is written again as it fills, so the rows do not depend on when this is called. */
struct sp_error *sp_digests_write_new(struct sp_digests *digests)
{
    while (digests->written_count < digests->by_id.count) {
        size_t start = digests->written_count / DIGESTS_IN_A_ROW * DIGESTS_IN_A_ROW;
        size_t count = SP_MIN(digests->by_id.count - start, (size_t)DIGESTS_IN_A_ROW);
        const struct sp_digests_row row = {
            .source = sp_table_definitions[digests->table].name,
            .first_id = (int64_t)start + 1,
            .digests = {(const uint8_t *)&digests->by_id.items[start], count * sizeof(uint32_t)}};
        SP_TRY(sp_store_add(digests->store, &row));
        digests->written_count = start + count;
    }
    return NULL;
}
