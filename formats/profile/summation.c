/* A stack counts once in a total, however often it passes through the function, line or call.
 *
 * The stacks are replayed as a program would run them: frames are left and entered until the path
 * is the next stack. A key's total is all that is added while the key is on the path. That is the
 * running sum when its outermost frame is left, less the running sum when that was entered. */
#include "formats/profile/summation.h"

#include <assert.h>

#include "formats/base/map.h"

enum {
    KIND_COUNT = SP_TOTALS_CALLS + 1
};

/* Unsigned, as a total is below zero while its key is on the path. */
struct amount {
    uint64_t weight, samples;
};

struct sum {
    struct amount total;
    uint32_t times_on_path;
};

/* The rest of a sum, which is seldom touched and so is kept apart. */
struct key {
    enum sp_totals_kind kind;
    uint32_t function_id, file_id, line, caller_id;
    struct amount self;
};

/* Sums are known by their index. The first is the root's call, and is never reported. */
struct known_frame {
    uint32_t function_id;
    uint32_t function_sum, outer_sum, line_sum; /* 0 until the frame is described */
    /* A return address nearly always calls the same function, so its last call is remembered. */
    uint32_t last_callee_id, last_call_sum;
};

struct step {
    uint32_t frame;
    uint32_t sums[KIND_COUNT];
};

struct sp_summation {
    sp_frame_describer *describe;
    void *context;
    SP_VECTOR(struct known_frame) frames;
    SP_VECTOR(uint32_t) described;
    SP_VECTOR(struct sum) sums;
    SP_VECTOR(struct key) keys;
    struct sp_map sum_by_key[KIND_COUNT];
    struct sp_map line_numbers;  /* so that a file and a line fit in half a key */
    SP_VECTOR(struct step) path; /* root first */
    struct amount running;
};

static uint64_t pair(uint32_t high, uint32_t low)
{
    return (uint64_t)high << 32 | low;
}

static struct sp_error *find_sum(struct sp_summation *summation, struct key key, uint32_t detail,
                                 uint32_t *index)
{
    struct sp_map_entry *entry =
        sp_map_insert(&summation->sum_by_key[key.kind], pair(key.function_id, detail));
    SP_TRY_ALLOC(entry);
    if (!entry->value) {
        entry->value = summation->sums.count;
        SP_TRY(sp_vector_push(&summation->sums, (struct sum){0}));
        SP_TRY(sp_vector_push(&summation->keys, key));
    }
    *index = (uint32_t)entry->value;
    return NULL;
}

static struct sp_error *describe_frame(struct sp_summation *summation, uint32_t number)
{
    struct sp_summed_frame frame;
    SP_TRY(summation->describe(summation->context, number, &frame));
    if (number >= summation->frames.count)
        SP_TRY(sp_vector_resize(&summation->frames, (size_t)number + 1));
    SP_TRY(sp_vector_push(&summation->described, number));

    struct sp_map_entry *line_number =
        sp_map_insert(&summation->line_numbers, pair(frame.file_id, frame.line));
    SP_TRY_ALLOC(line_number);
    if (!line_number->value)
        line_number->value = summation->line_numbers.count;

    const struct key function = {.kind = SP_TOTALS_FUNCTIONS, .function_id = frame.function_id};
    const struct key outer = {.kind = SP_TOTALS_OUTER_FUNCTIONS,
                              .function_id = frame.outer_function_id};
    const struct key line = {.kind = SP_TOTALS_LINES,
                             .function_id = frame.function_id,
                             .file_id = frame.file_id,
                             .line = frame.line};
    struct known_frame *known = &summation->frames.items[number];
    known->function_id = frame.function_id;
    SP_TRY(find_sum(summation, function, 0, &known->function_sum));
    SP_TRY(find_sum(summation, outer, 0, &known->outer_sum));
    return find_sum(summation, line, (uint32_t)line_number->value, &known->line_sum);
}

static struct sp_error *find_call(struct sp_summation *summation, struct known_frame *caller,
                                  uint32_t callee_id)
{
    const struct key call = {
        .kind = SP_TOTALS_CALLS, .function_id = callee_id, .caller_id = caller->function_id};
    caller->last_callee_id = callee_id;
    return find_sum(summation, call, call.caller_id, &caller->last_call_sum);
}

/* A factor and not a branch, because in recursive code the processor cannot predict it. */
static uint64_t one_if_absent(const struct sum *sum)
{
    return sum->times_on_path == 0 ? 1 : 0;
}

/* The path has room. */
static struct sp_error *enter(struct sp_summation *summation, uint32_t number)
{
    if (number >= summation->frames.count || !summation->frames.items[number].function_sum)
        SP_TRY(describe_frame(summation, number));
    const struct known_frame *frame = &summation->frames.items[number];
    struct step *step = &summation->path.items[summation->path.count];
    *step = (struct step){.frame = number,
                          .sums[SP_TOTALS_FUNCTIONS] = frame->function_sum,
                          .sums[SP_TOTALS_OUTER_FUNCTIONS] = frame->outer_sum,
                          .sums[SP_TOTALS_LINES] = frame->line_sum};
    if (summation->path.count) {
        struct known_frame *caller = &summation->frames.items[step[-1].frame];
        if (!caller->last_call_sum || caller->last_callee_id != frame->function_id)
            SP_TRY(find_call(summation, caller, frame->function_id));
        step->sums[SP_TOTALS_CALLS] = caller->last_call_sum;
    }
    summation->path.count++;

    const struct amount running = summation->running;
    for (int kind = 0; kind < KIND_COUNT; kind++) {
        struct sum *sum = &summation->sums.items[step->sums[kind]];
        uint64_t counts = one_if_absent(sum);
        sum->total.weight -= counts * running.weight;
        sum->total.samples -= counts * running.samples;
        sum->times_on_path++;
    }
    return NULL;
}

static void leave_down_to(struct sp_summation *summation, size_t depth)
{
    const struct amount running = summation->running;
    for (size_t i = summation->path.count; i > depth; i--) {
        const struct step *step = &summation->path.items[i - 1];
        for (int kind = 0; kind < KIND_COUNT; kind++) {
            struct sum *sum = &summation->sums.items[step->sums[kind]];
            sum->times_on_path--;
            uint64_t counts = one_if_absent(sum);
            sum->total.weight += counts * running.weight;
            sum->total.samples += counts * running.samples;
        }
    }
    summation->path.count = depth;
}

static void add_cost(struct amount *amount, struct sp_stack_weight cost)
{
    amount->weight += (uint64_t)cost.weight;
    amount->samples += (uint64_t)cost.samples;
}

struct sp_error *sp_summation_add(struct sp_summation *summation, const uint32_t *frames,
                                  size_t depth, struct sp_stack_weight cost)
{
    assert(depth > 0);
    size_t shared = 0;
    size_t shorter = SP_MIN(depth, summation->path.count);
    while (shared < shorter && summation->path.items[shared].frame == frames[depth - 1 - shared])
        shared++;
    leave_down_to(summation, shared);
    SP_TRY(sp_vector_reserve(&summation->path, depth - shared));
    for (size_t i = depth - shared; i > 0; i--)
        SP_TRY(enter(summation, frames[i - 1]));

    add_cost(&summation->running, cost);
    const struct step *leaf = &summation->path.items[depth - 1];
    add_cost(&summation->keys.items[leaf->sums[SP_TOTALS_FUNCTIONS]].self, cost);
    add_cost(&summation->keys.items[leaf->sums[SP_TOTALS_OUTER_FUNCTIONS]].self, cost);
    add_cost(&summation->keys.items[leaf->sums[SP_TOTALS_LINES]].self, cost);
    return NULL;
}

static int compare_keys(const void *left, const void *right)
{
    const struct sp_total *a = left, *b = right;
    if (a->function_id != b->function_id)
        return SP_COMPARE(a->function_id, b->function_id);
    if (a->caller_id != b->caller_id)
        return SP_COMPARE(a->caller_id, b->caller_id);
    return SP_COMPARE(pair(a->file_id, a->line), pair(b->file_id, b->line));
}

struct sp_error *sp_summation_totals(struct sp_summation *summation, enum sp_totals_kind kind,
                                     struct sp_totals *totals)
{
    leave_down_to(summation, 0);
    SP_TRY(sp_vector_reserve(&totals->rows, summation->sum_by_key[kind].count));
    for (size_t i = 1; i < summation->keys.count; i++) {
        const struct key *key = &summation->keys.items[i];
        if (key->kind != kind)
            continue;
        const struct amount *total = &summation->sums.items[i].total;
        const struct sp_total row = {.function_id = key->function_id,
                                     .file_id = key->file_id,
                                     .line = key->line,
                                     .caller_id = key->caller_id,
                                     .self = (int64_t)key->self.weight,
                                     .total = (int64_t)total->weight,
                                     .self_samples = (int64_t)key->self.samples,
                                     .total_samples = (int64_t)total->samples};
        SP_TRY(sp_vector_push(&totals->rows, row));
    }
    sp_vector_sort(&totals->rows, compare_keys);
    return NULL;
}

void sp_summation_clear(struct sp_summation *summation)
{
    leave_down_to(summation, 0);
    SP_FOR_EACH (number, &summation->described)
        summation->frames.items[*number] = (struct known_frame){0};
    summation->described.count = 0;
    summation->sums.count = 1;
    summation->keys.count = 1;
    for (int kind = 0; kind < KIND_COUNT; kind++)
        sp_map_free(&summation->sum_by_key[kind]);
    sp_map_free(&summation->line_numbers);
}

struct sp_error *sp_summation_create(sp_frame_describer *describe, void *context,
                                     struct sp_summation **summation)
{
    SP_AUTO(sp_summation_destroy) struct sp_summation *new = calloc(1, sizeof *new);
    SP_TRY_ALLOC(new);
    new->describe = describe;
    new->context = context;
    SP_TRY(sp_vector_resize(&new->sums, 1));
    SP_TRY(sp_vector_resize(&new->keys, 1));
    *summation = SP_TAKE(new);
    return NULL;
}

void sp_summation_destroy(struct sp_summation *summation)
{
    if (!summation)
        return;
    sp_summation_clear(summation);
    sp_vector_free(&summation->frames);
    sp_vector_free(&summation->described);
    sp_vector_free(&summation->sums);
    sp_vector_free(&summation->keys);
    sp_vector_free(&summation->path);
    free(summation);
}
