#include "analyze/store/catalog.h"

#include <assert.h>

#include "analyze/store/totals.h"
#include "formats/base/text.h"

static void free_table(struct sp_catalog_table *table)
{
    sp_interner_free(&table->keys);
    sp_vector_free(&table->ids);
    sp_digests_free(&table->digests);
}

static void free_listed(struct sp_listed_stack *listed)
{
    sp_vector_free(&listed->indexes);
    sp_vector_free(&listed->ids);
}

void sp_catalog_free(struct sp_catalog *catalog)
{
    free_table(&catalog->modules);
    free_table(&catalog->files);
    free_table(&catalog->symbols);
    free_table(&catalog->functions);
    free_table(&catalog->stacks);
    sp_interner_free(&catalog->locations);
    sp_vector_free(&catalog->spans);
    sp_vector_free(&catalog->location_facts);
    sp_vector_free(&catalog->spelled_frames);
    sp_vector_free(&catalog->summed_frames);
    sp_digests_free(&catalog->frame_digests);
    sp_map_free(&catalog->key_of_stored_stack);
    sp_vector_free(&catalog->key_of_new_stack);
    sp_buffer_free(&catalog->key);
    sp_buffer_free(&catalog->stored_key);
    free_listed(&catalog->listed);
    free_listed(&catalog->listed_for_sums);
    sp_vector_free(&catalog->stored_frame_ids);
    sp_stack_speller_free(&catalog->speller);
    sp_summation_destroy(SP_TAKE(catalog->summation));
}

/* Modules, files, symbols and functions. A row is known by a key made of its columns. */

/* Keys hold text as the database does, so that a stored row has the key that it had when new. */
static void append_key_text(struct sp_buffer *key, const char *text)
{
    if (!text) {
        sp_buffer_byte(key, 0xff);
        return;
    }
    if (sp_is_utf8(text))
        sp_buffer_text(key, text);
    else
        sp_append_utf8(key, text);
    sp_buffer_byte(key, 0);
}

static struct sp_error *make_key(enum sp_store_table table, const void *row, struct sp_buffer *key)
{
    key->size = 0;
    if (table == SP_TABLE_MODULES) {
        append_key_text(key, ((const struct sp_module_row *)row)->identity);
    } else if (table == SP_TABLE_FILES) {
        append_key_text(key, ((const struct sp_file_row *)row)->file);
    } else if (table == SP_TABLE_SYMBOLS) {
        append_key_text(key, ((const struct sp_symbol_row *)row)->symbol);
    } else {
        assert(table == SP_TABLE_FUNCTIONS);
        const struct sp_function_row *function = row;
        const int64_t numbers[] = {function->module_id, function->file_id, function->line,
                                   function->place};
        sp_buffer_append(key, numbers, sizeof numbers);
        append_key_text(key, function->function);
        append_key_text(key, function->signature);
    }
    return sp_buffer_check(key);
}

struct keying {
    enum sp_store_table table;
    struct sp_buffer *key;
};

static struct sp_error *make_stored_key(void *context, const void *row)
{
    const struct keying *keying = context;
    return make_key(keying->table, row, keying->key);
}

static struct sp_error *digest_keyed_row(void *context, const void *row, uint32_t *digest)
{
    const struct keying *keying = context;
    SP_TRY(make_stored_key(context, row));
    *digest = sp_digest(keying->key->data, keying->key->size);
    return NULL;
}

/* `*id` is 0 if no stored row has the catalog's `key`. */
static struct sp_error *find_stored_row(struct sp_catalog *catalog,
                                        const struct sp_digests *digests, uint32_t digest,
                                        uint32_t *id)
{
    struct keying keying = {digests->table, &catalog->stored_key};
    struct sp_digest_search search = {.digest = digest};
    for (;;) {
        *id = sp_digests_next_match(digests, &search);
        if (!*id)
            return NULL;
        SP_TRY(sp_store_fetch(catalog->store, digests->table, *id, make_stored_key, &keying));
        if (catalog->stored_key.size == catalog->key.size &&
            memcmp(catalog->stored_key.data, catalog->key.data, catalog->key.size) == 0)
            return NULL;
    }
}

/* Gives the id of the row that has the catalog's `key`. The caller stores a new one. */
static struct sp_error *identify(struct sp_catalog *catalog, struct sp_catalog_table *table,
                                 uint32_t *id, bool *is_new)
{
    uint32_t number;
    SP_TRY(sp_intern(&table->keys, catalog->key.data, catalog->key.size, &number));
    *is_new = false;
    if (number < table->ids.count) {
        *id = table->ids.items[number];
        return NULL;
    }
    uint32_t digest = sp_digest(catalog->key.data, catalog->key.size);
    SP_TRY(find_stored_row(catalog, &table->digests, digest, id));
    if (!*id) {
        SP_TRY(sp_digests_add(&table->digests, digest));
        *id = (uint32_t)table->digests.by_id.count;
        *is_new = true;
    }
    return sp_vector_push(&table->ids, *id);
}

struct sp_error *sp_catalog_module(struct sp_catalog *catalog, struct sp_module_row module,
                                   uint32_t *id)
{
    bool is_new;
    SP_TRY(make_key(SP_TABLE_OF(&module), &module, &catalog->key));
    SP_TRY(identify(catalog, &catalog->modules, id, &is_new));
    module.module_id = *id;
    return sp_store_add(catalog->store, &module);
}

static struct sp_error *store_file(struct sp_catalog *catalog, const char *file, uint32_t *id)
{
    *id = 0;
    if (!file || !*file)
        return NULL;
    struct sp_file_row row = {.file = file};
    bool is_new;
    SP_TRY(make_key(SP_TABLE_OF(&row), &row, &catalog->key));
    SP_TRY(identify(catalog, &catalog->files, id, &is_new));
    row.file_id = *id;
    return is_new ? sp_store_add(catalog->store, &row) : NULL;
}

static struct sp_error *store_symbol(struct sp_catalog *catalog, const char *symbol, uint32_t *id)
{
    *id = 0;
    if (!symbol || !*symbol)
        return NULL;
    struct sp_symbol_row row = {.symbol = symbol};
    bool is_new;
    SP_TRY(make_key(SP_TABLE_OF(&row), &row, &catalog->key));
    SP_TRY(identify(catalog, &catalog->symbols, id, &is_new));
    row.symbol_id = *id;
    return is_new ? sp_store_add(catalog->store, &row) : NULL;
}

static struct sp_error *store_function(struct sp_catalog *catalog, uint32_t module_id,
                                       const struct sp_frame_names *names, uint32_t *id)
{
    uint32_t file_id;
    SP_TRY(store_file(catalog, names->function_file, &file_id));
    struct sp_function_row row = {.function = names->function,
                                  .signature = names->signature,
                                  .module_id = sp_null_if_zero(module_id),
                                  .file_id = sp_null_if_zero(file_id),
                                  .line = sp_null_if_zero(names->function_line),
                                  .place = (int64_t)(names->place & INT64_MAX),
                                  .unnamed = names->unnamed};
    bool is_new;
    SP_TRY(make_key(SP_TABLE_OF(&row), &row, &catalog->key));
    SP_TRY(identify(catalog, &catalog->functions, id, &is_new));
    row.function_id = *id;
    return is_new ? sp_store_add(catalog->store, &row) : NULL;
}

/* Locations and their frames. Of those, only the one that is not inlined has a digest. */

/* SP_NULL narrows to 0, which is how the catalog says none. */
static struct sp_location location_of_frame(const struct sp_frame_row *frame)
{
    struct sp_location location = {.module_id = (uint32_t)frame->module_id,
                                   .kind = (uint32_t)frame->kind,
                                   .variant = (uint64_t)frame->variant};
    if (location.module_id)
        location.address = (uint64_t)frame->address;
    return location;
}

static struct sp_error *digest_frame(void *context, const void *row, uint32_t *digest)
{
    (void)context;
    const struct sp_frame_row *frame = row;
    const struct sp_location location = location_of_frame(frame);
    *digest = frame->inlined ? SP_NO_DIGEST : sp_digest(&location, sizeof location);
    return NULL;
}

static struct sp_error *keep_frame(struct sp_catalog *catalog, const struct sp_frame_row *row)
{
    const struct sp_summed_frame summed = sp_summed_frame_of(row);
    SP_TRY(sp_vector_push(&catalog->summed_frames, summed));
    return sp_vector_push(&catalog->spelled_frames,
                          sp_spell_frame((uint32_t)row->frame_id, summed.function_id));
}

static struct sp_error *copy_frame_row(void *copy, const void *row)
{
    memcpy(copy, row, sizeof(struct sp_frame_row));
    return NULL;
}

static struct sp_error *fetch_frame(struct sp_catalog *catalog, uint32_t id,
                                    struct sp_frame_row *frame)
{
    SP_TRY(sp_store_fetch(catalog->store, SP_TABLE_FRAMES, id, copy_frame_row, frame));
    int64_t last_function_id = (int64_t)catalog->functions.digests.stored_count;
    if (frame->function_id < 1 || frame->function_id > last_function_id ||
        frame->outer_function_id < 1 || frame->outer_function_id > last_function_id)
        return sp_store_damage(SP_TABLE_FRAMES);
    return NULL;
}

static struct sp_error *read_unnamed(void *is_unnamed, const void *row)
{
    *(bool *)is_unnamed = ((const struct sp_function_row *)row)->unnamed != 0;
    return NULL;
}

static struct sp_error *load_location(struct sp_catalog *catalog, uint32_t location_id,
                                      const struct sp_frame_row *outer)
{
    uint32_t outer_id = (uint32_t)outer->frame_id;
    uint32_t first_id = outer_id;
    while (first_id > 1 && catalog->frame_digests.by_id.items[first_id - 2] == SP_NO_DIGEST)
        first_id--;
    uint32_t first = (uint32_t)catalog->summed_frames.count;
    for (uint32_t id = first_id; id < outer_id; id++) {
        struct sp_frame_row inlined;
        SP_TRY(fetch_frame(catalog, id, &inlined));
        SP_TRY(keep_frame(catalog, &inlined));
    }
    SP_TRY(keep_frame(catalog, outer));
    catalog->spans.items[location_id - 1] =
        (struct sp_frame_span){first, first_id, outer_id - first_id + 1};
    return sp_store_fetch(catalog->store, SP_TABLE_FUNCTIONS,
                          catalog->summed_frames.items[first].function_id, read_unnamed,
                          &catalog->location_facts.items[location_id - 1].is_unnamed);
}

struct sp_error *sp_catalog_location(struct sp_catalog *catalog, const struct sp_location *location,
                                     uint32_t *id, bool *is_new)
{
    uint32_t number;
    SP_TRY(sp_intern(&catalog->locations, location, sizeof *location, &number));
    *id = number + 1;
    *is_new = false;
    if (number < catalog->spans.count)
        return NULL;
    SP_TRY(sp_vector_push(&catalog->spans, (struct sp_frame_span){0}));
    SP_TRY(sp_vector_push(&catalog->location_facts, (struct sp_location_facts){0}));

    struct sp_digest_search search = {.digest = sp_digest(location, sizeof *location)};
    for (;;) {
        uint32_t frame_id = sp_digests_next_match(&catalog->frame_digests, &search);
        if (!frame_id)
            break;
        struct sp_frame_row frame;
        SP_TRY(fetch_frame(catalog, frame_id, &frame));
        const struct sp_location stored = location_of_frame(&frame);
        if (memcmp(&stored, location, sizeof stored) == 0)
            return load_location(catalog, *id, &frame);
    }
    catalog->location_facts.items[number].is_new = true;
    *is_new = true;
    return NULL;
}

struct sp_error *sp_catalog_name(struct sp_catalog *catalog, uint32_t location_id,
                                 const struct sp_frame_names *frames, size_t count)
{
    return sp_catalog_name_as(catalog, location_id, sp_catalog_location_of(catalog, location_id),
                              frames, count);
}

struct sp_error *sp_catalog_name_as(struct sp_catalog *catalog, uint32_t location_id,
                                    const struct sp_location *stored,
                                    const struct sp_frame_names *frames, size_t count)
{
    assert(count > 0 && catalog->spans.items[location_id - 1].count == 0);
    uint32_t outer_function_id;
    SP_TRY(store_function(catalog, stored->module_id, &frames[count - 1], &outer_function_id));
    catalog->spans.items[location_id - 1] =
        (struct sp_frame_span){.first_index = (uint32_t)catalog->summed_frames.count,
                               .first_id = (uint32_t)catalog->frame_digests.by_id.count + 1,
                               .count = (uint32_t)count};
    catalog->location_facts.items[location_id - 1].is_unnamed = frames[0].unnamed;
    for (size_t i = 0; i < count; i++) {
        bool inlined = i + 1 < count;
        uint32_t function_id = outer_function_id, file_id, symbol_id, digest;
        if (inlined)
            SP_TRY(store_function(catalog, stored->module_id, &frames[i], &function_id));
        SP_TRY(store_file(catalog, frames[i].file, &file_id));
        SP_TRY(store_symbol(catalog, frames[i].symbol, &symbol_id));
        const struct sp_frame_row row = {
            .frame_id = (int64_t)catalog->frame_digests.by_id.count + 1,
            .function_id = function_id,
            .outer_function_id = outer_function_id,
            .symbol_id = sp_null_if_zero(symbol_id),
            .file_id = sp_null_if_zero(file_id),
            .line = sp_null_if_zero(frames[i].line),
            .inlined = inlined,
            .module_id = sp_null_if_zero(stored->module_id),
            .address = stored->module_id ? (int64_t)stored->address : SP_NULL,
            .kind = stored->kind,
            .variant = (int64_t)stored->variant,
        };
        SP_TRY(digest_frame(NULL, &row, &digest));
        SP_TRY(sp_digests_add(&catalog->frame_digests, digest));
        SP_TRY(keep_frame(catalog, &row));
        SP_TRY(sp_store_add(catalog->store, &row));
    }
    return NULL;
}

/* Stacks. In memory the key of one is its locations; its digest is that of its frames' ids. */

static size_t count_frames(const struct sp_catalog *catalog, const uint32_t *location_ids,
                           size_t count)
{
    size_t frame_count = 0;
    for (size_t i = 0; i < count; i++)
        frame_count += catalog->spans.items[location_ids[i] - 1].count;
    return frame_count;
}

/* Keeps the last `kept` items, and makes room for `added` before them. */
static struct sp_error *replace_head(sp_frame_list *list, size_t added, size_t kept)
{
    SP_TRY(sp_vector_reserve(list, added));
    memmove(list->items + added, list->items + list->count - kept, kept * sizeof *list->items);
    list->count = added + kept;
    return NULL;
}

/* Lists the stack with this key, whose locations are named.
 * Most of its outer frames are those of the stack that was listed before, and stay. */
static struct sp_error *list_frames(const struct sp_catalog *catalog, uint32_t number,
                                    struct sp_listed_stack *listed)
{
    struct sp_bytes key = catalog->stacks.keys.keys.items[number];
    const uint32_t *new = (const uint32_t *)key.data;
    const uint32_t *old = (const uint32_t *)listed->key.data;
    size_t new_count = key.size / sizeof *new;
    size_t old_count = listed->key.size / sizeof *old;
    while (new_count && old_count && new[new_count - 1] == old[old_count - 1]) {
        new_count--;
        old_count--;
    }
    size_t kept = listed->ids.count - count_frames(catalog, old, old_count);
    size_t added = count_frames(catalog, new, new_count);
    SP_TRY(replace_head(&listed->indexes, added, kept));
    SP_TRY(replace_head(&listed->ids, added, kept));
    listed->key = key;

    uint32_t *indexes = listed->indexes.items, *ids = listed->ids.items;
    for (size_t i = 0; i < new_count; i++) {
        struct sp_frame_span span = catalog->spans.items[new[i] - 1];
        assert(span.count > 0);
        for (uint32_t j = 0; j < span.count; j++) {
            *indexes++ = span.first_index + j;
            *ids++ = span.first_id + j;
        }
    }
    return NULL;
}

static uint32_t digest_of_ids(const sp_frame_list *frame_ids)
{
    return sp_digest(frame_ids->items, frame_ids->count * sizeof *frame_ids->items);
}

static struct sp_error *parse_stored_stack(void *context, const void *row)
{
    struct sp_catalog *catalog = context;
    return sp_parse_stack(row, catalog->frame_digests.stored_count, &catalog->stored_frame_ids);
}

static struct sp_error *digest_stack(void *context, const void *row, uint32_t *digest)
{
    struct sp_catalog *catalog = context;
    SP_TRY(parse_stored_stack(catalog, row));
    *digest = digest_of_ids(&catalog->stored_frame_ids);
    return NULL;
}

/* `*id` is 0 if it is not stored. */
static struct sp_error *find_stored_stack(struct sp_catalog *catalog, uint32_t number,
                                          const uint32_t *location_ids, size_t count, uint32_t *id)
{
    *id = 0;
    for (size_t i = 0; i < count; i++) {
        if (catalog->location_facts.items[location_ids[i] - 1].is_new)
            return NULL;
    }
    SP_TRY(list_frames(catalog, number, &catalog->listed));
    const sp_frame_list *wanted = &catalog->listed.ids, *stored = &catalog->stored_frame_ids;
    struct sp_digest_search search = {.digest = digest_of_ids(wanted)};
    for (;;) {
        *id = sp_digests_next_match(&catalog->stacks.digests, &search);
        if (!*id)
            return NULL;
        SP_TRY(sp_store_fetch(catalog->store, SP_TABLE_STACKS, *id, parse_stored_stack, catalog));
        if (stored->count == wanted->count &&
            memcmp(stored->items, wanted->items, wanted->count * sizeof *wanted->items) == 0)
            return NULL;
    }
}

struct sp_error *sp_catalog_stack(struct sp_catalog *catalog, const uint32_t *location_ids,
                                  size_t count, uint32_t *id)
{
    assert(count > 0);
    struct sp_catalog_table *stacks = &catalog->stacks;
    uint32_t number;
    SP_TRY(sp_intern(&stacks->keys, location_ids, count * sizeof *location_ids, &number));
    if (number < stacks->ids.count) {
        *id = stacks->ids.items[number];
        return NULL;
    }
    SP_TRY(find_stored_stack(catalog, number, location_ids, count, id));
    if (*id) {
        SP_TRY(sp_map_set(&catalog->key_of_stored_stack, *id, number));
    } else {
        SP_TRY(sp_vector_push(&catalog->key_of_new_stack, number));
        *id = (uint32_t)(stacks->digests.stored_count + catalog->key_of_new_stack.count);
    }
    return sp_vector_push(&stacks->ids, *id);
}

static uint32_t key_of_stack(const struct sp_catalog *catalog, uint32_t stack_id)
{
    size_t stored_count = catalog->stacks.digests.stored_count;
    if (stack_id > stored_count)
        return catalog->key_of_new_stack.items[stack_id - stored_count - 1];
    const struct sp_map_entry *entry = sp_map_find(&catalog->key_of_stored_stack, stack_id);
    assert(entry);
    return (uint32_t)entry->value;
}

const uint32_t *sp_catalog_stack_locations(const struct sp_catalog *catalog, uint32_t stack_id,
                                           size_t *count)
{
    const struct sp_bytes *key = &catalog->stacks.keys.keys.items[key_of_stack(catalog, stack_id)];
    *count = key->size / sizeof(uint32_t);
    return (const uint32_t *)key->data;
}

bool sp_catalog_leaf_is_unnamed(const struct sp_catalog *catalog, uint32_t stack_id)
{
    size_t count;
    uint32_t leaf_id = sp_catalog_stack_locations(catalog, stack_id, &count)[0];
    return catalog->location_facts.items[leaf_id - 1].is_unnamed;
}

static struct sp_error *store_stack(struct sp_catalog *catalog, uint32_t id)
{
    SP_TRY(list_frames(catalog, key_of_stack(catalog, id), &catalog->listed));
    SP_TRY(sp_digests_add(&catalog->stacks.digests, digest_of_ids(&catalog->listed.ids)));
    struct sp_stack_row row;
    SP_TRY(sp_spell_stack(&catalog->speller, id, &catalog->listed.ids,
                          catalog->listed.indexes.items, catalog->spelled_frames.items,
                          catalog->functions.digests.by_id.count, &row));
    for (; catalog->depth_count < row.frame_count; catalog->depth_count++) {
        const struct sp_depth_row depth = {catalog->depth_count};
        SP_TRY(sp_store_add(catalog->store, &depth));
    }
    return sp_store_add(catalog->store, &row);
}

struct sp_error *sp_catalog_store_stacks(struct sp_catalog *catalog)
{
    struct sp_digests *digests = &catalog->stacks.digests;
    size_t last_id = digests->stored_count + catalog->key_of_new_stack.count;
    for (size_t id = digests->by_id.count + 1; id <= last_id; id++)
        SP_TRY(store_stack(catalog, (uint32_t)id));
    SP_TRY(sp_digests_write_new(&catalog->modules.digests));
    SP_TRY(sp_digests_write_new(&catalog->files.digests));
    SP_TRY(sp_digests_write_new(&catalog->symbols.digests));
    SP_TRY(sp_digests_write_new(&catalog->functions.digests));
    SP_TRY(sp_digests_write_new(&catalog->frame_digests));
    return sp_digests_write_new(digests);
}

static struct sp_error *describe_kept_frame(void *context, uint32_t index,
                                            struct sp_summed_frame *frame)
{
    const struct sp_catalog *catalog = context;
    *frame = catalog->summed_frames.items[index];
    return NULL;
}

struct sp_error *sp_catalog_sum(struct sp_catalog *catalog, const struct sp_weighted_stack *stacks,
                                size_t count)
{
    struct sp_listed_stack *listed = &catalog->listed_for_sums;
    for (size_t i = 0; i < count; i++) {
        const struct sp_stack_weight cost = {(int64_t)stacks[i].weight, (int64_t)stacks[i].samples};
        SP_TRY(list_frames(catalog, key_of_stack(catalog, stacks[i].stack_id), listed));
        SP_TRY(sp_summation_add(catalog->summation, listed->indexes.items, listed->indexes.count,
                                cost));
    }
    return NULL;
}

struct sp_error *sp_catalog_store_totals(struct sp_catalog *catalog, int64_t event_id)
{
    return sp_store_totals(catalog->store, event_id, catalog->summation);
}

static struct sp_error *open_keyed_table(struct sp_catalog *catalog, struct sp_catalog_table *table,
                                         enum sp_store_table which)
{
    struct keying keying = {which, &catalog->stored_key};
    table->digests = (struct sp_digests){.store = catalog->store, .table = which};
    return sp_digests_load(&table->digests, digest_keyed_row, &keying);
}

struct sp_error *sp_catalog_open(struct sp_catalog *catalog)
{
    struct sp_store *store = catalog->store;
    SP_TRY(open_keyed_table(catalog, &catalog->modules, SP_TABLE_MODULES));
    SP_TRY(open_keyed_table(catalog, &catalog->files, SP_TABLE_FILES));
    SP_TRY(open_keyed_table(catalog, &catalog->symbols, SP_TABLE_SYMBOLS));
    SP_TRY(open_keyed_table(catalog, &catalog->functions, SP_TABLE_FUNCTIONS));

    catalog->frame_digests = (struct sp_digests){.store = store, .table = SP_TABLE_FRAMES};
    SP_TRY(sp_digests_load(&catalog->frame_digests, digest_frame, NULL));

    catalog->stacks.digests = (struct sp_digests){.store = store, .table = SP_TABLE_STACKS};
    SP_TRY(sp_digests_load(&catalog->stacks.digests, digest_stack, catalog));
    /* The last depth is written again, as 0 may mean that there is none. */
    SP_TRY(sp_store_last_id(store, SP_TABLE_DEPTHS, &catalog->depth_count));
    return sp_summation_create(describe_kept_frame, catalog, &catalog->summation);
}
