#include "formats/export/svg_tree.h"

#include "formats/base/map.h"
#include "formats/export/flame.h"

struct builder {
    const struct sp_profile *profile;
    struct sp_svg_tree *tree;
    struct sp_map children[SP_FLAME_STYLE_COUNT]; /* by parent and identity */
    struct sp_map box_of_stack;
};

static void builder_free(struct builder *builder)
{
    for (size_t style = 0; style < SP_FLAME_STYLE_COUNT; style++)
        sp_map_free(&builder->children[style]);
    sp_map_free(&builder->box_of_stack);
}

/* Moves `*box` to its child with this style and identity, which is added if it is new. */
static struct sp_error *descend(struct builder *builder, struct sp_svg_box child, uint32_t identity,
                                uint32_t *box)
{
    struct sp_map_entry *entry =
        sp_map_insert(&builder->children[child.style], (uint64_t)*box << 32 | identity);
    SP_TRY_ALLOC(entry);
    if (!entry->value) {
        child.parent = *box;
        child.depth = builder->tree->boxes.items[*box].depth + 1;
        child.offset = SP_UNKNOWN;
        entry->value = builder->tree->boxes.count;
        SP_TRY(sp_vector_push(&builder->tree->boxes, child));
    }
    *box = entry->value;
    return NULL;
}

static struct sp_error *find_leaf(struct builder *builder, const struct sp_profile_sample *sample,
                                  uint32_t *box)
{
    const struct sp_profile *profile = builder->profile;
    struct sp_svg_box cut = {.name = sp_flame_cut_name(sample->unwind), .style = SP_FLAME_CUT};
    if (cut.name)
        SP_TRY(descend(builder, cut, sample->unwind, box));
    for (uint32_t depth = profile->stacks.items[sample->stack_id].depth; depth-- > 0;) {
        const struct sp_profile_frame *frame =
            sp_profile_frame_at(profile, sample->stack_id, depth);
        struct sp_svg_box child = {.name = profile->functions.items[frame->function_id].name,
                                   .function_id = frame->function_id,
                                   .style = sp_flame_style(frame)};
        SP_TRY(descend(builder, child, frame->function_id, box));
    }
    return NULL;
}

static struct sp_error *add_sample(void *context, const struct sp_profile_sample *sample)
{
    struct builder *builder = context;
    struct sp_map_entry *entry =
        sp_map_insert(&builder->box_of_stack, (uint64_t)sample->unwind << 32 | sample->stack_id);
    SP_TRY_ALLOC(entry);
    uint32_t leaf = entry->value;
    if (!leaf)
        SP_TRY(find_leaf(builder, sample, &leaf));
    entry->value = leaf;
    builder->tree->boxes.items[leaf].weight += sample->weight;
    if (sample->unwind != SP_PROFILE_UNSAMPLED)
        builder->tree->boxes.items[leaf].samples++;
    return NULL;
}

static int compare_placing_order(const void *left, const void *right)
{
    const struct sp_svg_box *a = *(struct sp_svg_box *const *)left;
    const struct sp_svg_box *b = *(struct sp_svg_box *const *)right;
    if (a->depth != b->depth)
        return SP_COMPARE(a->depth, b->depth);
    return a->weight != b->weight ? SP_COMPARE(b->weight, a->weight) : SP_COMPARE(a, b);
}

static struct sp_error *place_boxes(struct sp_svg_tree *tree, double least_share)
{
    struct sp_svg_box *boxes = tree->boxes.items;
    for (size_t i = tree->boxes.count - 1; i > 0; i--) {
        boxes[boxes[i].parent].weight += boxes[i].weight;
        boxes[boxes[i].parent].samples += boxes[i].samples;
    }
    SP_AUTO_VECTOR SP_VECTOR(struct sp_svg_box *) kept = {0};
    for (size_t i = 1; i < tree->boxes.count; i++) {
        if ((double)boxes[i].weight > least_share * (double)boxes[0].weight)
            SP_TRY(sp_vector_push(&kept, &boxes[i]));
    }
    sp_vector_sort(&kept, compare_placing_order);
    SP_FOR_EACH (box, &kept) {
        struct sp_svg_box *parent = &boxes[(*box)->parent];
        (*box)->offset = parent->offset + parent->children_weight;
        parent->children_weight += (*box)->weight;
    }
    return NULL;
}

struct sp_error *sp_svg_tree_build(const struct sp_profile *profile, double least_share,
                                   struct sp_svg_tree *tree)
{
    __attribute__((cleanup(builder_free))) struct builder builder = {.profile = profile,
                                                                     .tree = tree};
    SP_TRY(sp_vector_push(&tree->boxes, (struct sp_svg_box){.name = "all"}));
    SP_TRY(profile->for_each_sample(profile, SP_ORDER_STORED, add_sample, &builder));
    return place_boxes(tree, least_share);
}
