#include "formats/profile/totals.h"

#include "formats/base/map.h"

struct summation {
    const struct sp_profile *profile;
    enum sp_totals_kind kind;
    struct sp_totals *totals;
    struct sp_map rows;               /* key to row number, from 1 */
    struct sp_map lines;              /* file and line to a number that fits in half a key */
    SP_VECTOR(uint32_t) frame_rows;   /* a frame's row number, where the frame alone decides it */
    SP_VECTOR(uint32_t) counted_with; /* for each row, the last stack that it was counted for */
};

static uint64_t pair(uint32_t high, uint32_t low)
{
    return (uint64_t)high << 32 | low;
}

static struct sp_error *find_row(struct summation *sum, uint64_t key, struct sp_total blank,
                                 uint32_t *number)
{
    struct sp_map_entry *entry = sp_map_insert(&sum->rows, key);
    SP_TRY_ALLOC(entry);
    if (!entry->value) {
        SP_TRY(sp_vector_push(&sum->totals->rows, blank));
        SP_TRY(sp_vector_push(&sum->counted_with, 0));
        entry->value = sum->totals->rows.count;
    }
    *number = (uint32_t)entry->value;
    return NULL;
}

static struct sp_error *find_frame_row(struct summation *sum, const struct sp_profile_frame *frame,
                                       uint32_t *number)
{
    bool outer = sum->kind == SP_TOTALS_OUTER_FUNCTIONS;
    struct sp_total blank = {.function_id = outer ? frame->outer_function_id : frame->function_id};
    if (sum->kind != SP_TOTALS_LINES)
        return find_row(sum, blank.function_id, blank, number);
    blank.file_id = frame->file_id;
    blank.line = frame->line;
    struct sp_map_entry *line = sp_map_insert(&sum->lines, pair(frame->file_id, frame->line));
    SP_TRY_ALLOC(line);
    if (!line->value)
        line->value = sum->lines.count;
    return find_row(sum, pair(blank.function_id, (uint32_t)line->value), blank, number);
}

static struct sp_error *row_at(struct summation *sum, uint32_t stack_id, uint32_t depth,
                               uint32_t *number)
{
    const struct sp_profile_frame *frame = sp_profile_frame_at(sum->profile, stack_id, depth);
    if (sum->kind == SP_TOTALS_CALLS) {
        struct sp_total blank = {
            .function_id = sp_profile_frame_at(sum->profile, stack_id, depth - 1)->function_id,
            .caller_id = frame->function_id};
        return find_row(sum, pair(blank.function_id, blank.caller_id), blank, number);
    }
    uint32_t *known = &sum->frame_rows.items[frame->id];
    if (!*known)
        SP_TRY(find_frame_row(sum, frame, known));
    *number = *known;
    return NULL;
}

static struct sp_error *add_stack(struct summation *sum, uint32_t stack_id,
                                  struct sp_stack_weight cost)
{
    uint32_t stack_depth = sum->profile->stacks.items[stack_id].depth;
    for (uint32_t depth = sum->kind == SP_TOTALS_CALLS; depth < stack_depth; depth++) {
        uint32_t number = 0;
        SP_TRY(row_at(sum, stack_id, depth, &number));
        if (sum->counted_with.items[number - 1] == stack_id)
            continue;
        sum->counted_with.items[number - 1] = stack_id;
        struct sp_total *row = &sum->totals->rows.items[number - 1];
        row->total += cost.weight;
        row->total_samples += cost.samples;
        if (depth == 0) {
            row->self += cost.weight;
            row->self_samples += cost.samples;
        }
    }
    return NULL;
}

static int compare_keys(const void *first, const void *second)
{
    const struct sp_total *a = first, *b = second;
    return SP_COMPARE(pair(a->function_id, a->caller_id), pair(b->function_id, b->caller_id))
               ?: SP_COMPARE(pair(a->file_id, a->line), pair(b->file_id, b->line));
}

static void free_summation(struct summation *sum)
{
    sp_map_free(&sum->rows);
    sp_map_free(&sum->lines);
    sp_vector_free(&sum->frame_rows);
    sp_vector_free(&sum->counted_with);
}

struct sp_error *sp_totals_of_stacks(const struct sp_profile *profile,
                                     const struct sp_stack_weight *weights,
                                     enum sp_totals_kind kind, struct sp_totals *totals)
{
    __attribute__((cleanup(free_summation))) struct summation sum = {
        .profile = profile, .kind = kind, .totals = totals};
    SP_TRY(sp_vector_resize(&sum.frame_rows, profile->frames.count));
    for (uint32_t stack_id = 1; stack_id < profile->stacks.count; stack_id++) {
        if (weights[stack_id].samples)
            SP_TRY(add_stack(&sum, stack_id, weights[stack_id]));
    }
    sp_vector_sort(&totals->rows, compare_keys);
    return NULL;
}

void sp_totals_free(struct sp_totals *totals)
{
    sp_vector_free(&totals->rows);
}
