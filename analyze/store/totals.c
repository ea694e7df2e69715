#include "analyze/store/totals.h"

#include "formats/base/map.h"

/* A stack counts once in a total, however often it passes through the function, line or call. */
struct sum {
    struct sp_costs costs;
    uint64_t last_visit;
};

struct line {
    uint32_t function_id, file_id, line;
    uint32_t frame_id; /* only while they are sorted */
};

struct frame {
    uint32_t function_id, line_index;
    /* A return address nearly always calls the same function, so the last call is remembered. */
    uint32_t last_callee_id, last_edge_index;
};

struct edge {
    uint64_t key; /* the callee's id, then the caller's */
    uint64_t weight, samples, last_visit;
};

struct sp_totals {
    const struct sp_catalog *catalog;
    struct frame *frames; /* by id */
    SP_VECTOR(struct line) lines;
    struct sum *functions, *outer_functions, *line_sums;
    struct sp_map edge_by_key;
    SP_VECTOR(struct edge) edges;
    uint64_t visit;
};

static int compare_lines(const void *left, const void *right)
{
    const struct line *a = left, *b = right;
    if (a->function_id != b->function_id)
        return SP_COMPARE(a->function_id, b->function_id);
    return a->file_id != b->file_id ? SP_COMPARE(a->file_id, b->file_id)
                                    : SP_COMPARE(a->line, b->line);
}

/* Numbers the distinct lines in the order of their table's key. */
static struct sp_error *index_lines(struct sp_totals *totals)
{
    const struct sp_catalog *catalog = totals->catalog;
    SP_TRY(sp_vector_resize(&totals->lines, catalog->frames.count));
    struct line *lines = totals->lines.items;
    for (uint32_t i = 0; i < catalog->frames.count; i++) {
        const struct sp_catalog_frame *frame = &catalog->frames.items[i];
        lines[i] = (struct line){frame->function_id, frame->file_id, frame->line, i + 1};
    }
    sp_vector_sort(&totals->lines, compare_lines);
    uint32_t distinct = 0;
    for (size_t i = 0; i < totals->lines.count; i++) {
        const struct line line = lines[i];
        if (!distinct || compare_lines(&lines[distinct - 1], &line) != 0)
            lines[distinct++] = line;
        totals->frames[line.frame_id] = (struct frame){line.function_id, distinct - 1, 0, 0};
    }
    totals->lines.count = distinct;
    return NULL;
}

struct sp_error *sp_totals_create(const struct sp_catalog *catalog, struct sp_totals **totals)
{
    SP_AUTO(sp_totals_destroy) struct sp_totals *new = calloc(1, sizeof *new);
    SP_TRY_ALLOC(new);
    new->catalog = catalog;
    size_t function_count = catalog->functions.keys.count + 1;
    SP_TRY_ALLOC(new->frames = calloc(catalog->frames.count + 1, sizeof *new->frames));
    SP_TRY(index_lines(new));
    SP_TRY_ALLOC(new->functions = calloc(function_count, sizeof(struct sum)));
    SP_TRY_ALLOC(new->outer_functions = calloc(function_count, sizeof(struct sum)));
    SP_TRY_ALLOC(new->line_sums = calloc(new->lines.count + 1, sizeof(struct sum)));
    *totals = SP_TAKE(new);
    return NULL;
}

void sp_totals_destroy(struct sp_totals *totals)
{
    if (!totals)
        return;
    free(totals->frames);
    free(totals->functions);
    free(totals->outer_functions);
    free(totals->line_sums);
    sp_vector_free(&totals->lines);
    sp_vector_free(&totals->edges);
    sp_map_free(&totals->edge_by_key);
    free(totals);
}

static inline void add_total(struct sum *sum, struct sp_stack_weight stack, uint64_t visit)
{
    uint64_t first_time = -(uint64_t)(sum->last_visit != visit);
    sum->last_visit = visit;
    sum->costs.total += stack.weight & first_time;
    sum->costs.total_samples += stack.samples & first_time;
}

static void add_self(struct sum *sum, struct sp_stack_weight stack)
{
    sum->costs.self += stack.weight;
    sum->costs.self_samples += stack.samples;
}

static struct sp_error *find_edge(struct sp_totals *totals, struct frame *caller,
                                  uint32_t callee_id)
{
    uint64_t key = (uint64_t)callee_id << 32 | caller->function_id;
    struct sp_map_entry *entry = sp_map_insert(&totals->edge_by_key, key);
    SP_TRY_ALLOC(entry);
    if (totals->edge_by_key.count > totals->edges.count) {
        entry->value = totals->edges.count;
        SP_TRY(sp_vector_push(&totals->edges, (struct edge){.key = key}));
    }
    caller->last_callee_id = callee_id;
    caller->last_edge_index = (uint32_t)entry->value;
    return NULL;
}

static struct sp_error *add_stack(struct sp_totals *totals, struct sp_stack_weight stack)
{
    size_t count;
    const uint32_t *locations = sp_catalog_stack_locations(totals->catalog, stack.stack_id, &count);
    const struct sp_frame_span *spans = totals->catalog->spans.items;
    uint64_t visit = ++totals->visit;
    uint32_t callee_id = 0;
    for (size_t i = 0; i < count; i++) {
        struct sp_frame_span span = spans[locations[i] - 1];
        for (struct frame *frame = &totals->frames[span.first_id], *end = frame + span.count;
             frame < end; callee_id = frame++->function_id) {
            add_total(&totals->functions[frame->function_id], stack, visit);
            add_total(&totals->line_sums[frame->line_index], stack, visit);
            if (!callee_id) {
                add_self(&totals->functions[frame->function_id], stack);
                add_self(&totals->line_sums[frame->line_index], stack);
                add_self(&totals->outer_functions[end[-1].function_id], stack);
                continue;
            }
            if (frame->last_callee_id != callee_id)
                SP_TRY(find_edge(totals, frame, callee_id));
            struct edge *edge = &totals->edges.items[frame->last_edge_index];
            uint64_t first_time = -(uint64_t)(edge->last_visit != visit);
            edge->last_visit = visit;
            edge->weight += stack.weight & first_time;
            edge->samples += stack.samples & first_time;
        }
        add_total(&totals->outer_functions[callee_id], stack, visit);
    }
    return NULL;
}

/* This and the next two also clear what they store, for the next event. */
static struct sp_error *store_functions(const struct sp_catalog *catalog, enum sp_table table,
                                        int64_t event_id, struct sum *sums)
{
    for (uint32_t id = 1; id <= catalog->functions.keys.count; id++) {
        if (!sums[id].costs.total_samples)
            continue;
        SP_TRY(sp_store_add(catalog->store, table,
                            &(struct sp_function_total_row){event_id, id, sums[id].costs}));
        sums[id] = (struct sum){0};
    }
    return NULL;
}

static struct sp_error *store_lines(struct sp_totals *totals, int64_t event_id)
{
    for (size_t i = 0; i < totals->lines.count; i++) {
        const struct line *line = &totals->lines.items[i];
        const struct sp_line_total_row row = {event_id, line->function_id, line->file_id,
                                              line->line, totals->line_sums[i].costs};
        if (row.costs.total_samples)
            SP_TRY(sp_store_add(totals->catalog->store, SP_TABLE_LINE_TOTALS, &row));
        totals->line_sums[i] = (struct sum){0};
    }
    return NULL;
}

static int compare_edges(const void *left, const void *right)
{
    return SP_COMPARE(((const struct edge *)left)->key, ((const struct edge *)right)->key);
}

static struct sp_error *store_edges(struct sp_totals *totals, int64_t event_id)
{
    sp_vector_sort(&totals->edges, compare_edges);
    SP_FOR_EACH (edge, &totals->edges) {
        const struct sp_call_edge_row row = {event_id, (int64_t)(edge->key >> 32),
                                             (uint32_t)edge->key, edge->weight, edge->samples};
        SP_TRY(sp_store_add(totals->catalog->store, SP_TABLE_CALL_EDGES, &row));
    }
    totals->edges.count = 0;
    sp_map_free(&totals->edge_by_key);
    for (size_t id = 1; id <= totals->catalog->frames.count; id++)
        totals->frames[id].last_callee_id = 0;
    return NULL;
}

struct sp_error *sp_totals_store(struct sp_totals *totals, int64_t event_id,
                                 const struct sp_stack_weight *stacks, size_t count)
{
    for (size_t i = 0; i < count; i++)
        SP_TRY(add_stack(totals, stacks[i]));
    SP_TRY(store_functions(totals->catalog, SP_TABLE_FUNCTION_TOTALS, event_id, totals->functions));
    SP_TRY(store_functions(totals->catalog, SP_TABLE_OUTER_FUNCTION_TOTALS, event_id,
                           totals->outer_functions));
    SP_TRY(store_lines(totals, event_id));
    return store_edges(totals, event_id);
}
