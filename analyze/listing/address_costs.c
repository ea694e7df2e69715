#include "analyze/listing/address_costs.h"

/* The kernel's addresses count from each symbol, and generated code reuses them. So outside a
 * binary, the function is part of the key. */
struct address_key {
    uint32_t module_id, function_id;
    uint64_t address;
};

static struct address_key key_of(const struct sp_profile *profile, uint32_t function_id,
                                 uint64_t address)
{
    uint32_t module_id = profile->functions.items[function_id].module_id;
    if (profile->modules.items[module_id].path)
        return (struct address_key){module_id, 0, address};
    return (struct address_key){module_id, function_id, address};
}

/* A frame without an address is at any of several calls of its function. */
static struct address_key key_of_any_call(const struct sp_profile *profile, uint32_t function_id)
{
    uint32_t module_id = profile->functions.items[function_id].module_id;
    return (struct address_key){module_id, function_id, UINT64_MAX};
}

struct placed_frame {
    uint32_t id;
    struct address_key key;
};

struct address_sums {
    const struct sp_profile *profile;
    struct sp_address_costs *costs;
    struct sp_stack_weight *weights;
    SP_VECTOR(struct placed_frame) frames; /* the sampled ones */
    SP_VECTOR(uint32_t) rows_by_frame;     /* counted from 1, and 0 for none */
};

static void free_sums(struct address_sums *sums)
{
    free(sums->weights);
    sp_vector_free(&sums->frames);
    sp_vector_free(&sums->rows_by_frame);
}

static int compare_frames(const void *first, const void *second)
{
    const struct placed_frame *a = first, *b = second;
    if (a->key.module_id != b->key.module_id)
        return SP_COMPARE(a->key.module_id, b->key.module_id);
    if (a->key.address != b->key.address)
        return SP_COMPARE(a->key.address, b->key.address);
    return SP_COMPARE(a->id, b->id);
}

static struct sp_error *collect_frames(struct address_sums *sums, const bool *modules)
{
    const struct sp_profile *profile = sums->profile;
    SP_AUTO_FREE bool *is_seen = calloc(profile->frames.count, sizeof *is_seen);
    SP_TRY_ALLOC(is_seen);
    for (uint32_t id = 1; id < profile->stacks.count; id++) {
        const struct sp_profile_stack *stack = &profile->stacks.items[id];
        for (uint32_t depth = 0; sums->weights[id].samples && depth < stack->depth; depth++)
            is_seen[stack->frame_ids[depth]] = true;
    }
    SP_FOR_EACH (frame, &profile->frames) {
        struct placed_frame placed = {frame->id, key_of_any_call(profile, frame->function_id)};
        if (frame->has_address)
            placed.key = key_of(profile, frame->function_id, frame->address);
        if (is_seen[frame->id] && (!modules || modules[placed.key.module_id]))
            SP_TRY(sp_vector_push(&sums->frames, placed));
    }
    sp_vector_sort(&sums->frames, compare_frames);
    return NULL;
}

/* Goes through a module's code by rising address, and decodes each function once. */
struct code_walk {
    uint32_t module_id;
    const struct sp_module_code *code;
    struct sp_span span;
    uint64_t start, end; /* of the instruction that was reached */
};

static struct sp_error *walk_to(struct code_walk *walk, uint64_t address, bool *reached)
{
    struct sp_span span;
    SP_TRY(sp_module_code_around(walk->code, address, &span));
    *reached = span.end != 0;
    if (!*reached)
        return NULL;
    if (span.start != walk->span.start || span.end != walk->span.end)
        walk->end = span.start;
    walk->span = span;
    while (walk->end <= address) {
        walk->start = walk->end;
        walk->end += sp_module_code_decode(walk->code, walk->start).length;
    }
    return NULL;
}

static struct sp_error *make_rows(struct address_sums *sums, struct sp_recorded_code *recorded)
{
    struct sp_address_costs *costs = sums->costs;
    struct code_walk walk = {0};
    SP_TRY(sp_vector_resize(&sums->rows_by_frame, sums->profile->frames.count));
    SP_FOR_EACH (frame, &sums->frames) {
        if (!walk.code || walk.module_id != frame->key.module_id) {
            walk = (struct code_walk){.module_id = frame->key.module_id};
            SP_TRY(sp_recorded_code_of(recorded, walk.module_id, &walk.code));
        }
        struct sp_address_cost row = {0};
        if (!walk.code->problem && sums->profile->frames.items[frame->id].has_address)
            SP_TRY(walk_to(&walk, frame->key.address, &row.is_instruction));
        if (row.is_instruction)
            frame->key.address = walk.start;
        row.address = frame->key.address;

        uint32_t number;
        SP_TRY(sp_intern(&costs->keys, &frame->key, sizeof frame->key, &number));
        if (number == costs->rows.count)
            SP_TRY(sp_vector_push(&costs->rows, row));
        sums->rows_by_frame.items[frame->id] = number + 1;
    }
    return NULL;
}

static struct sp_error *add_stacks(struct address_sums *sums)
{
    const struct sp_profile *profile = sums->profile;
    /* A sample counts once in a total, however often its stack passes an instruction. */
    SP_AUTO_FREE uint32_t *last_stacks = calloc(sums->costs->rows.count + 1, sizeof *last_stacks);
    SP_TRY_ALLOC(last_stacks);
    for (uint32_t id = 1; id < profile->stacks.count; id++) {
        const struct sp_profile_stack *stack = &profile->stacks.items[id];
        struct sp_stack_weight weight = sums->weights[id];
        for (uint32_t depth = 0; weight.samples && depth < stack->depth; depth++) {
            uint32_t number = sums->rows_by_frame.items[stack->frame_ids[depth]];
            if (!number || last_stacks[number] == id)
                continue;
            last_stacks[number] = id;
            struct sp_address_cost *row = &sums->costs->rows.items[number - 1];
            if (!row->frame_id)
                row->frame_id = stack->frame_ids[depth];
            row->cost.total += weight.weight;
            row->cost.total_samples += weight.samples;
            if (depth == 0) {
                row->cost.self += weight.weight;
                row->cost.self_samples += weight.samples;
            }
        }
    }
    return NULL;
}

struct sp_error *sp_sum_addresses(const struct sp_profile *profile,
                                  struct sp_recorded_code *recorded, const bool *modules,
                                  struct sp_address_costs *costs)
{
    __attribute__((cleanup(free_sums))) struct address_sums sums = {.profile = profile,
                                                                    .costs = costs};
    SP_TRY(sp_profile_sum_stacks(profile, 0, &sums.weights));
    SP_TRY(collect_frames(&sums, modules));
    SP_TRY(make_rows(&sums, recorded));
    return add_stacks(&sums);
}

static const struct sp_address_cost *find_cost(const struct sp_address_costs *costs,
                                               struct address_key key)
{
    uint32_t number;
    if (!sp_interner_find(&costs->keys, &key, sizeof key, &number))
        return NULL;
    return &costs->rows.items[number];
}

const struct sp_address_cost *sp_find_address_cost(const struct sp_address_costs *costs,
                                                   const struct sp_profile *profile,
                                                   uint32_t function_id, uint64_t address)
{
    return find_cost(costs, key_of(profile, function_id, address));
}

const struct sp_address_cost *sp_find_cost_without_address(const struct sp_address_costs *costs,
                                                           const struct sp_profile *profile,
                                                           uint32_t function_id)
{
    return find_cost(costs, key_of_any_call(profile, function_id));
}

void sp_address_costs_free(struct sp_address_costs *costs)
{
    sp_vector_free(&costs->rows);
    sp_interner_free(&costs->keys);
}
