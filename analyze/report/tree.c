#include "analyze/report/overview.h"
#include "analyze/report/report.h"
#include "formats/base/map.h"

enum {
    INDENT = 2,
    WIDTH_OF_FIGURES_AND_NAME = 64,
    MOST_INDENTATION = 80,
};

/* Node 0 is above the roots. A parent comes before its children. */
struct node {
    struct sp_total cost;
    uint32_t parent, depth;
    uint32_t first_child, next_sibling; /* among those shown, costliest first; 0 for none */
    uint32_t row;                       /* from 1 */
    uint32_t lead_size;                 /* of the lines that pass its children on the left */
};

struct tree {
    const struct sp_report *report;
    struct sp_overview overview;
    SP_VECTOR(struct node) nodes;
    uint32_t deepest_shown;
    bool pruned;
};

static struct sp_error *add_stack(struct tree *tree, struct sp_map *children, uint32_t stack_id,
                                  struct sp_stack_weight weight)
{
    const struct sp_profile *profile = tree->report->profile;
    const struct sp_report_options *options = tree->report->options;
    uint32_t count = profile->stacks.items[stack_id].depth, parent = 0;
    for (uint32_t level = 0; level < count; level++) {
        if (options->most_depth && level == options->most_depth) {
            tree->pruned = true;
            break;
        }
        uint32_t depth = options->inverted ? level : count - 1 - level;
        uint32_t function_id = sp_profile_frame_at(profile, stack_id, depth)->function_id;
        struct sp_map_entry *child = sp_map_insert(children, (uint64_t)parent << 32 | function_id);
        SP_TRY_ALLOC(child && tree->nodes.count < UINT32_MAX);
        if (!child->value) {
            child->value = tree->nodes.count;
            struct node node = {.cost.function_id = function_id, .parent = parent, .depth = level};
            SP_TRY(sp_vector_push(&tree->nodes, node));
        }
        parent = (uint32_t)child->value;
        struct sp_total *cost = &tree->nodes.items[parent].cost;
        cost->total += weight.weight;
        cost->total_samples += weight.samples;
        cost->self += depth ? 0 : weight.weight;
        cost->self_samples += depth ? 0 : weight.samples;
    }
    return NULL;
}

static struct sp_error *grow(struct tree *tree)
{
    const struct sp_profile *profile = tree->report->profile;
    SP_AUTO_FREE struct sp_stack_weight *weights = NULL;
    SP_AUTO_MAP struct sp_map children = {0};
    SP_TRY(sp_selection_load_stacks(tree->report->selection));
    SP_TRY(sp_profile_sum_stacks(profile, 0, &weights));
    SP_TRY(sp_vector_resize(&tree->nodes, 1));
    for (uint32_t id = 1; id < profile->stacks.count; id++)
        if (weights[id].samples)
            SP_TRY(add_stack(tree, &children, id, weights[id]));
    return NULL;
}

struct candidate {
    int64_t total;
    const char *name;
    uint32_t node;
};

static int compare_cheapest_first(const void *first, const void *second)
{
    const struct candidate *a = first, *b = second;
    return SP_COMPARE(a->total, b->total) ?: strcmp(b->name, a->name) ?: SP_COMPARE(b->node, a->node);
}

static struct sp_error *link_shown_nodes(struct tree *tree)
{
    double least = tree->report->options->least_percent / 100 * (double)tree->overview.shown.weight;
    SP_AUTO_VECTOR SP_VECTOR(struct candidate) shown = {0};
    for (uint32_t id = 1; id < tree->nodes.count; id++) {
        const struct sp_total *cost = &tree->nodes.items[id].cost;
        const char *name = tree->report->profile->functions.items[cost->function_id].name;
        if ((double)cost->total >= least)
            SP_TRY(sp_vector_push(&shown, (struct candidate){cost->total, name ?: "", id}));
        else
            tree->pruned = true;
    }
    sp_vector_sort(&shown, compare_cheapest_first);
    SP_FOR_EACH (candidate, &shown) {
        struct node *node = &tree->nodes.items[candidate->node];
        node->next_sibling = tree->nodes.items[node->parent].first_child;
        tree->nodes.items[node->parent].first_child = candidate->node;
        tree->deepest_shown = SP_MAX(tree->deepest_shown, node->depth);
    }
    return NULL;
}

static uint32_t next_in_order(const struct tree *tree, uint32_t id)
{
    const struct node *nodes = tree->nodes.items;
    if (nodes[id].first_child)
        return nodes[id].first_child;
    while (id && !nodes[id].next_sibling)
        id = nodes[id].parent;
    return nodes[id].next_sibling;
}

static void describe(struct sp_cells *cells, const struct tree *tree, const struct node *node)
{
    const struct sp_total *cost = &node->cost;
    SP_PUT(cells, sp_integer_value(node->row), .key = "node");
    SP_PUT(cells, sp_nonzero_value(tree->nodes.items[node->parent].row), .key = "parent");
    SP_PUT(cells, sp_integer_value(node->depth), .key = "depth");
    sp_put_share(cells, &tree->overview, "Total", sp_integer_value(cost->total), true);
    if (!tree->report->options->inverted)
        sp_put_share(cells, &tree->overview, "Self", sp_nonzero_value(cost->self), false);
    sp_put_function(cells, tree->report->profile, cost->function_id);
    sp_put_plain_costs(cells, &tree->overview, cost);
}

static bool is_too_deep_to_indent(const struct tree *tree)
{
    size_t width = tree->report->printer->width, needed = (size_t)tree->deepest_shown * INDENT;
    return width ? needed + WIDTH_OF_FIGURES_AND_NAME > SP_MAX(width, 80)
                 : needed > MOST_INDENTATION;
}

/* Leaves in `lines` what passes the node's children, and returns what is drawn before the node. */
static const char *draw_lines(struct sp_cells *cells, struct sp_buffer *lines,
                              const struct tree *tree, struct node *node)
{
    static const char *const ascii[] = {"|-", "`-", "| "}, *const unicode[] = {"├ ", "└ ", "│ "};
    const char *const *pieces = tree->report->printer->unicode ? unicode : ascii;
    const struct node *parent = &tree->nodes.items[node->parent];
    bool alone = !node->next_sibling && &tree->nodes.items[parent->first_child] == node;
    bool indented = is_too_deep_to_indent(tree) ? !alone : node->parent != 0;
    lines->size = parent->lead_size;
    const char *above = sp_buffer_string(lines) ?: "";
    const char *lead =
        sp_cell_text(cells, "%s%s", above, indented ? pieces[!node->next_sibling] : "").text;
    if (indented)
        sp_buffer_text(lines, node->next_sibling ? pieces[2] : "  ");
    node->lead_size = (uint32_t)lines->size;
    return lead;
}

static struct sp_error *print_tree(struct tree *tree)
{
    const struct sp_report_options *options = tree->report->options;
    struct sp_printer *printer = tree->report->printer;
    SP_AUTO_CELLS struct sp_cells cells = {.table.printer = printer};
    SP_AUTO_BUFFER struct sp_buffer lines = {0};
    sp_print_overview(printer, tree->report->profile);
    for (uint32_t id = 0; (id = next_in_order(tree, id));) {
        struct node *node = &tree->nodes.items[id];
        node->row = (uint32_t)cells.table.row_count + 1;
        if (sp_printer_is_prose(printer))
            cells.lead = draw_lines(&cells, &lines, tree, node);
        SP_TRY(sp_buffer_check(&lines));
        describe(&cells, tree, node);
        SP_TRY(sp_cells_end_row(&cells));
    }
    describe(&cells, tree, &(struct node){0});
    SP_TRY(sp_cells_finish(&cells));
    if (is_too_deep_to_indent(tree))
        sp_print_paragraph(printer, SP_STYLE_DIM, 0,
                           "Only forks are indented: a function in line with the one above %s it.",
                           options->inverted ? "calls" : "is called by");
    if (tree->pruned)
        sp_print_paragraph(printer, SP_STYLE_DIM, 0, "Left out: branches under --min-percent %g%s.",
                           options->least_percent, options->most_depth ? " or past --depth" : "");
    return sp_printer_flush(printer);
}

struct sp_error *sp_report_tree(const struct sp_report *report)
{
    struct tree tree = {.report = report, .overview = sp_overview_of(report->profile)};
    struct sp_error *error = grow(&tree) ?: link_shown_nodes(&tree) ?: print_tree(&tree);
    sp_vector_free(&tree.nodes);
    return error;
}
