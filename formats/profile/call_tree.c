#include "formats/profile/call_tree.h"

#include <assert.h>
#include <string.h>

#include "formats/base/map.h"

enum {
    KIND_COUNT = SP_PROFILE_PYTHON + 1,
    UNWIND_COUNT = SP_PROFILE_UNSAMPLED + 1,
};

/* The samples that have one stack, and whose unwinding ended in one way. */
struct sampled_stack {
    struct sp_profile_stack stack;
    enum sp_profile_unwind unwind;
    int64_t weight, samples;
    uint32_t child; /* while a node is split: its place in `children`, plus 1; 0 if it ends there */
};

/* A node, and the range of `stacks` that pass through it. */
struct call_branch {
    struct sp_call_node node;
    const char *name;
    size_t key;
    uint32_t first, count;
};

struct sp_call_tree {
    const struct sp_profile *profile;
    struct sp_call_tree_options options;
    struct sp_call_node root;
    bool pruned;
    SP_VECTOR(struct sampled_stack) stacks, scratch;
    struct sp_map stack_numbers; /* from a stack's id and unwind to its place, plus 1 */

    SP_VECTOR(struct call_branch) pending;  /* to be visited, the last first */
    SP_VECTOR(struct call_branch) children; /* of the node that is being split */
    SP_VECTOR(uint32_t) child_by_key;       /* places in `children`, plus 1; else all 0 */
};

static struct sp_error *add_sample(void *context, const struct sp_profile_sample *sample)
{
    struct sp_call_tree *tree = context;
    uint64_t key = (uint64_t)sample->unwind << 32 | sample->stack_id;
    struct sp_map_entry *number = sp_map_insert(&tree->stack_numbers, key);
    SP_TRY_ALLOC(number && tree->stacks.count < UINT32_MAX);
    if (!number->value) {
        struct sampled_stack new = {.stack = tree->profile->stacks.items[sample->stack_id],
                                    .unwind = sample->unwind};
        SP_TRY(sp_vector_push(&tree->stacks, new));
        number->value = tree->stacks.count;
    }
    struct sampled_stack *stack = &tree->stacks.items[number->value - 1];
    stack->weight += sample->weight;
    stack->samples++;
    return NULL;
}

static void add_to_total(struct sp_call_node *node, const struct sampled_stack *stack)
{
    node->cost.total += stack->weight;
    node->cost.total_samples += stack->samples;
    if (stack->unwind == SP_PROFILE_UNSAMPLED)
        node->unsampled_rows += stack->samples;
}

/* Frames with one key share a node. The lowest keys are those of missing callers. */
static size_t key_of(const struct sp_call_tree *tree, const struct sp_profile_frame *frame)
{
    if (!tree->options.for_flame_graph)
        return frame->function_id;
    size_t key = UNWIND_COUNT + 2 * ((size_t)frame->function_id * KIND_COUNT + frame->kind);
    if (frame->inlined)
        key++;
    return key;
}

struct sp_error *sp_call_tree_create(const struct sp_profile *profile,
                                     struct sp_call_tree_options options,
                                     struct sp_call_tree **tree)
{
    assert(!(options.inverted && options.for_flame_graph));
    SP_AUTO(sp_call_tree_destroy) struct sp_call_tree *new = calloc(1, sizeof *new);
    SP_TRY_ALLOC(new);
    new->profile = profile;
    new->options = options;
    SP_TRY(profile->for_each_sample(profile, SP_ORDER_STORED, add_sample, new));
    sp_map_free(&new->stack_numbers);
    SP_FOR_EACH (stack, &new->stacks)
        add_to_total(&new->root, stack);
    SP_TRY(sp_vector_resize(&new->scratch, new->stacks.count));
    const struct sp_profile_frame past_last = {.function_id = (uint32_t)profile->functions.count};
    SP_TRY(sp_vector_resize(&new->child_by_key, key_of(new, &past_last)));
    *tree = SP_TAKE(new);
    return NULL;
}

void sp_call_tree_destroy(struct sp_call_tree *tree)
{
    if (!tree)
        return;
    sp_vector_free(&tree->stacks);
    sp_vector_free(&tree->scratch);
    sp_map_free(&tree->stack_numbers);
    sp_vector_free(&tree->pending);
    sp_vector_free(&tree->children);
    sp_vector_free(&tree->child_by_key);
    free(tree);
}

/* An input that does not say how its stacks ended is believed. */
static bool lacks_root(const struct sp_call_tree *tree, const struct sampled_stack *stack)
{
    if (!sp_profile_lacks_callers(stack->unwind) || stack->unwind == SP_PROFILE_UNWIND_UNKNOWN)
        return false;
    const struct sp_profile *profile = tree->profile;
    for (uint32_t depth = 0; depth + 1 < stack->stack.depth; depth++) {
        uint32_t function_id = profile->frames.items[stack->stack.frame_ids[depth]].function_id;
        if (strcmp(profile->functions.items[function_id].name, "[frames missing]") == 0)
            return false;
    }
    return true;
}

/* Adds the stack to its node at `depth`, if it goes that far, and sets its `child`. */
static struct sp_error *add_to_child(struct sp_call_tree *tree, struct sampled_stack *stack,
                                     uint32_t depth)
{
    const struct sp_profile_frame *frame = NULL;
    size_t key = stack->unwind;
    bool is_leaf = false, is_outermost = false;
    bool is_cut = tree->options.for_flame_graph && sp_profile_lacks_callers(stack->unwind);
    stack->child = 0;
    if (!is_cut || depth > 0) {
        uint32_t level = is_cut ? depth - 1 : depth;
        if (level >= stack->stack.depth)
            return NULL;
        uint32_t index = tree->options.inverted ? level : stack->stack.depth - 1 - level;
        frame = &tree->profile->frames.items[stack->stack.frame_ids[index]];
        key = key_of(tree, frame);
        is_leaf = index == 0;
        is_outermost = index == stack->stack.depth - 1;
    }

    if (!tree->child_by_key.items[key]) {
        struct call_branch new = {.node = {.frame = frame, .unwind = stack->unwind, .depth = depth},
                                  .name = "",
                                  .key = key};
        if (frame) {
            new.node.cost.function_id = frame->function_id;
            new.name = tree->profile->functions.items[frame->function_id].name;
        }
        SP_TRY(sp_vector_push(&tree->children, new));
        tree->child_by_key.items[key] = (uint32_t)tree->children.count;
    }
    stack->child = tree->child_by_key.items[key];
    struct call_branch *child = &tree->children.items[stack->child - 1];
    child->count++;
    add_to_total(&child->node, stack);
    if (is_outermost && lacks_root(tree, stack))
        child->node.cut += stack->weight;
    if (is_leaf) {
        child->node.cost.self += stack->weight;
        child->node.cost.self_samples += stack->samples;
    }
    return NULL;
}

/* A counting sort, which gives each child its range. The stacks that end at `parent` come last. */
static void group_by_child(struct sp_call_tree *tree, const struct call_branch *parent)
{
    uint32_t next = parent->first;
    SP_FOR_EACH (child, &tree->children) {
        child->first = next;
        next += child->count;
        child->count = 0;
    }
    struct sampled_stack *range = &tree->stacks.items[parent->first];
    for (uint32_t i = 0; i < parent->count; i++) {
        if (range[i].child) {
            struct call_branch *child = &tree->children.items[range[i].child - 1];
            tree->scratch.items[child->first + child->count++] = range[i];
        } else {
            tree->scratch.items[next++] = range[i];
        }
    }
    assert(next == parent->first + parent->count);
    memcpy(range, &tree->scratch.items[parent->first], parent->count * sizeof *range);
}

static int compare_branches(const void *first, const void *second)
{
    const struct call_branch *a = first, *b = second;
    if (a->node.cost.total != b->node.cost.total)
        return SP_COMPARE(b->node.cost.total, a->node.cost.total);
    int order = strcmp(a->name, b->name);
    if (order)
        return order;
    return SP_COMPARE(a->key, b->key);
}

/* Finds the children of `parent`, which are at `depth`, and queues those that are to be visited. */
static struct sp_error *split(struct sp_call_tree *tree, const struct call_branch *parent,
                              uint32_t depth, double least_weight)
{
    tree->children.count = 0;
    for (uint32_t i = 0; i < parent->count; i++)
        SP_TRY(add_to_child(tree, &tree->stacks.items[parent->first + i], depth));
    if (!tree->children.count)
        return NULL;
    SP_FOR_EACH (child, &tree->children)
        tree->child_by_key.items[child->key] = 0;
    group_by_child(tree, parent);
    sp_vector_sort(&tree->children, compare_branches);

    bool too_deep = tree->options.most_depth && depth >= tree->options.most_depth;
    size_t kept = 0;
    int64_t offset = parent->node.offset;
    SP_FOR_EACH (child, &tree->children) {
        if (too_deep || (double)child->node.cost.total < least_weight) {
            tree->pruned = true;
            break;
        }
        child->node.offset = offset;
        offset += child->node.cost.total;
        kept++;
    }
    for (size_t i = kept; i-- > 0;) {
        struct call_branch *child = &tree->children.items[i];
        child->node.is_first = i == 0;
        child->node.is_last = i + 1 == kept;
        SP_TRY(sp_vector_push(&tree->pending, *child));
    }
    return NULL;
}

struct sp_error *sp_call_tree_walk(struct sp_call_tree *tree, double least_weight,
                                   sp_call_visitor *visit, void *context)
{
    tree->pruned = false;
    tree->pending.count = 0;
    const struct call_branch root = {.count = (uint32_t)tree->stacks.count};
    SP_TRY(split(tree, &root, 0, least_weight));
    while (tree->pending.count) {
        struct call_branch branch = tree->pending.items[--tree->pending.count];
        SP_TRY(visit(context, &branch.node));
        SP_TRY(split(tree, &branch, branch.node.depth + 1, least_weight));
    }
    return NULL;
}

const struct sp_call_node *sp_call_tree_root(const struct sp_call_tree *tree)
{
    return &tree->root;
}

bool sp_call_tree_was_pruned(const struct sp_call_tree *tree)
{
    return tree->pruned;
}
