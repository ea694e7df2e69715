/* `tree`: a row for each node of the call tree, written as the tree is walked. */
#include "analyze/report/overview.h"
#include "analyze/report/report.h"
#include "formats/profile/call_tree.h"

enum {
    INDENT = 2,
    WIDTH_OF_FIGURES_AND_NAME = 64,
    LEAST_WIDTH = 80,
    MOST_INDENTATION = 80, /* where the width has no limit */
    WIDTH_OF_FIGURES = 36,
    LEAST_MARGIN = 2,
};

/* What a row needs to know of its parent's. */
struct tree_level {
    size_t row;        /* from 1; 0 above the roots */
    size_t lines_size; /* of the lines that pass its children on the left */
};

struct tree_report {
    const struct sp_report *report;
    struct sp_overview overview;
    uint32_t deepest;
    bool indents_only_forks;
    size_t margin; /* the most that lines may take; past it, a row shows its depth as a number */
    bool has_numbered_rows, has_cut_rows;
    SP_VECTOR(struct tree_level) levels; /* of the last row and its ancestors, by depth plus 1 */
    struct sp_buffer lines;
    struct sp_cells cells;
};

static void free_tree_report(struct tree_report *tree)
{
    sp_vector_free(&tree->levels);
    sp_buffer_free(&tree->lines);
    sp_cells_free(&tree->cells);
}

static struct sp_error *note_depth(void *context, const struct sp_call_node *node)
{
    struct tree_report *tree = context;
    tree->deepest = SP_MAX(tree->deepest, node->depth);
    return NULL;
}

static bool is_too_deep_to_indent(const struct tree_report *tree)
{
    size_t width = tree->report->printer->width;
    size_t needed = (size_t)tree->deepest * INDENT;
    if (!width)
        return needed > MOST_INDENTATION;
    return needed + WIDTH_OF_FIGURES_AND_NAME > SP_MAX(width, LEAST_WIDTH);
}

/* Half of what the figures leave goes to the names. */
static size_t margin_for(size_t width)
{
    if (!width)
        return MOST_INDENTATION;
    size_t room = width - SP_MIN(width, WIDTH_OF_FIGURES);
    return SP_MAX(room / 2 / INDENT * INDENT, LEAST_MARGIN);
}

/* Every row past the margin has one width, greater than any other's, so no child is ever left of
 * its parent. */
static const char *keep_within_margin(struct tree_report *tree, const char *lead, uint32_t depth)
{
    if (!tree->indents_only_forks || sp_text_width(lead) <= tree->margin)
        return lead;
    tree->has_numbered_rows = true;
    int digits = snprintf(NULL, 0, "%u", tree->deepest + 1);
    int kept = (int)sp_prefix_within(lead, tree->margin);
    return sp_cell_text(&tree->cells, "%.*s%*u ", kept, lead, digits, depth + 1).text;
}

/* Draws what comes before the node's name, and leaves in `lines` what passes its children. */
static void draw_lines(struct tree_report *tree, const struct sp_call_node *node)
{
    static const struct tree_pieces {
        const char *fork, *end, *pass;
    } ascii = {"|-", "`-", "| "}, unicode = {"├ ", "└ ", "│ "};
    const struct tree_pieces *pieces = tree->report->printer->unicode ? &unicode : &ascii;
    bool indented = node->depth > 0;
    if (tree->indents_only_forks)
        indented = !(node->is_first && node->is_last);

    const char *joint = "", *below = "";
    if (indented && node->is_last) {
        joint = pieces->end;
        below = "  ";
    } else if (indented) {
        joint = pieces->fork;
        below = pieces->pass;
    }
    tree->lines.size = tree->levels.items[node->depth].lines_size;
    const char *above = sp_buffer_string(&tree->lines) ?: "";
    const char *lead = sp_cell_text(&tree->cells, "%s%s", above, joint).text ?: "";
    tree->cells.lead = keep_within_margin(tree, lead, node->depth);
    sp_buffer_text(&tree->lines, below);
}

/* A mark by the function whose callers are missing: at a root, or inverted at a branch's end. */
static struct sp_value mark_if_cut(struct tree_report *tree, const struct sp_call_node *node)
{
    double percent = sp_percent((double)node->cut, (double)node->cost.total);
    if (percent < 1)
        return sp_text_value(NULL);
    tree->has_cut_rows = true;
    if (percent > 99)
        return sp_text_value("[cut]");
    return sp_cell_text(&tree->cells, "[%.0f%% cut]", percent);
}

static void put_cells(struct tree_report *tree, const struct sp_call_node *node, size_t row,
                      size_t parent_row)
{
    struct sp_cells *cells = &tree->cells;
    const struct sp_total *cost = &node->cost;
    SP_PUT(cells, sp_integer_value((int64_t)row), .key = "node");
    SP_PUT(cells, sp_nonzero_value((int64_t)parent_row), .key = "parent");
    SP_PUT(cells, sp_integer_value(node->depth), .key = "depth");
    sp_put_share(cells, &tree->overview, "Total", sp_integer_value(cost->total), true);
    struct sp_value self = sp_nonzero_value(cost->self);
    if (sp_reads_as_zero(cost->self, tree->overview.shown.weight))
        self = (struct sp_value){0};
    if (!tree->report->options->inverted)
        sp_put_share(cells, &tree->overview, "Self", self, false);
    SP_PUT(cells, mark_if_cut(tree, node), .heading = "", .kind = SP_COLUMN_QUANTITY,
           .style = SP_STYLE_YELLOW, .omit_if_empty = true);
    sp_put_function(cells, tree->report->profile, cost->function_id);
    sp_put_plain_costs(cells, &tree->overview, cost);
    SP_PUT(cells, sp_integer_value(node->cut), .key = "cut");
}

static struct sp_error *print_node(void *context, const struct sp_call_node *node)
{
    struct tree_report *tree = context;
    SP_TRY(sp_vector_resize(&tree->levels, (size_t)node->depth + 2));
    if (sp_printer_is_prose(tree->report->printer))
        draw_lines(tree, node);
    SP_TRY(sp_buffer_check(&tree->lines));
    size_t row = tree->cells.table.row_count + 1;
    tree->levels.items[node->depth + 1] = (struct tree_level){row, tree->lines.size};
    put_cells(tree, node, row, tree->levels.items[node->depth].row);
    return sp_cells_end_row(&tree->cells);
}

static void print_footnotes(const struct tree_report *tree, bool pruned)
{
    const struct sp_report_options *options = tree->report->options;
    struct sp_printer *printer = tree->report->printer;
    if (tree->indents_only_forks)
        sp_print_paragraph(printer, SP_STYLE_DIM, 0,
                           "Only forks are indented: a function in line with the one above %s it.",
                           options->inverted ? "calls" : "is called by");
    if (tree->has_numbered_rows)
        sp_print_paragraph(printer, SP_STYLE_DIM, 0,
                           "Past the margin, a number gives the level. --focus shows one branch.");
    if (tree->has_cut_rows)
        sp_print_paragraph(
            printer, SP_STYLE_DIM, 0,
            "[cut]: the callers of this function are missing; see 'sp-analyze info'.");
    if (pruned)
        sp_print_paragraph(printer, SP_STYLE_DIM, 0, "Left out: branches under --min-percent %g%s.",
                           options->least_percent, options->most_depth ? " or past --depth" : "");
}

struct sp_error *sp_report_tree(const struct sp_report *report)
{
    __attribute__((cleanup(free_tree_report))) struct tree_report tree = {
        .report = report,
        .overview = sp_overview_of(report->profile),
        .cells.table.printer = report->printer,
    };
    const struct sp_call_tree_options shape = {.inverted = report->options->inverted,
                                               .most_depth = report->options->most_depth};
    SP_AUTO(sp_call_tree_destroy) struct sp_call_tree *calls = NULL;
    SP_TRY(sp_selection_load_stacks(report->selection));
    SP_TRY(sp_call_tree_create(report->profile, shape, &calls));
    double least = report->options->least_percent / 100 * (double)tree.overview.shown.weight;
    if (sp_printer_is_prose(report->printer)) {
        SP_TRY(sp_call_tree_walk(calls, least, note_depth, &tree));
        tree.indents_only_forks = is_too_deep_to_indent(&tree);
        tree.margin = margin_for(report->printer->width);
    }

    sp_print_overview(report->printer, report->profile);
    SP_TRY(sp_call_tree_walk(calls, least, print_node, &tree));
    put_cells(&tree, &(struct sp_call_node){0}, 0, 0);
    SP_TRY(sp_cells_finish(&tree.cells));
    print_footnotes(&tree, sp_call_tree_was_pruned(calls));
    return sp_printer_flush(report->printer);
}
