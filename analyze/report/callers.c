#include "analyze/report/matches.h"
#include "analyze/report/overview.h"

enum {
    MOST_SHOWN_TO_PEOPLE = 20
};

struct neighbours {
    const struct sp_report *report;
    struct sp_overview overview;
    struct sp_totals calls; /* costliest first */
};

static int compare_calls(const void *first, const void *second)
{
    const struct sp_total *a = first, *b = second;
    if (b->total != a->total)
        return SP_COMPARE(b->total, a->total);
    if (a->caller_id != b->caller_id)
        return SP_COMPARE(a->caller_id, b->caller_id);
    return SP_COMPARE(a->function_id, b->function_id);
}

/* One caller or callee of `match`, or its own time. */
struct relation {
    const struct sp_total *match;
    const char *kind;
    uint32_t function_id;
    struct sp_stack_weight cost;
};

static void describe(struct sp_cells *cells, const struct neighbours *neighbours,
                     struct relation relation)
{
    const struct sp_profile *profile = neighbours->report->profile;
    const struct sp_profile_function *match =
        &profile->functions.items[relation.match->function_id];
    const struct sp_profile_function *other = &profile->functions.items[relation.function_id];
    bool own = strcmp(relation.kind, "self") == 0;
    struct sp_value weight = sp_integer_value(relation.cost.weight);
    struct sp_value share = sp_percent_value(weight.real, (double)relation.match->total);
    struct sp_value module = sp_text_value(sp_module_name_of(profile, relation.function_id));
    SP_PUT(cells, sp_text_value(match->name), .key = "function");
    SP_PUT(cells, sp_text_value(match->signature), .key = "signature");
    SP_PUT(cells, sp_text_value(sp_module_name_of(profile, match->id)), .key = "module");
    SP_PUT(cells, sp_text_value(relation.kind), "relation", "", .style = SP_STYLE_CYAN);
    bool is_blank = own && sp_reads_as_zero(relation.cost.weight, relation.match->total);
    SP_PUT(cells, is_blank ? (struct sp_value){0} : share, .heading = "Share",
           .kind = SP_COLUMN_SHARE);
    SP_PUT(cells, weight, NULL, "", SP_COLUMN_QUANTITY, .measure = neighbours->overview.measure);
    SP_PUT(cells, sp_text_value(other->name), "other_function", "Function", SP_COLUMN_FUNCTION,
           .style = own ? SP_STYLE_BOLD : SP_STYLE_PLAIN);
    SP_PUT(cells, module, "other_module", "Module", .style = SP_STYLE_DIM, .spare = 1,
           .omit_if_empty = true);
    sp_put_event(cells, profile->event);
    SP_PUT(cells, weight, .key = "weight");
    SP_PUT(cells, share, .key = "percent");
    SP_PUT(cells, sp_integer_value(relation.cost.samples), .key = "samples");
}

static struct sp_error *add_side(struct sp_cells *cells, const struct neighbours *neighbours,
                                 const struct sp_total *match, bool callers, size_t *left_out)
{
    const struct sp_report *report = neighbours->report;
    size_t room = sp_printer_is_prose(report->printer) && report->options->limit
                      ? MOST_SHOWN_TO_PEOPLE
                      : SIZE_MAX;
    SP_FOR_EACH (call, &neighbours->calls.rows) {
        if ((callers ? call->function_id : call->caller_id) != match->function_id)
            continue;
        if (!room ||
            sp_is_padding(report->printer, report->options->limit, call->total, match->total)) {
            ++*left_out;
            continue;
        }
        room--;
        describe(cells, neighbours,
                 (struct relation){match,
                                   callers ? "caller" : "callee",
                                   callers ? call->caller_id : call->function_id,
                                   {call->total, call->total_samples}});
        SP_TRY(sp_cells_end_row(cells));
    }
    return NULL;
}

static struct sp_error *add_match(struct sp_cells *cells, const struct neighbours *neighbours,
                                  const struct sp_total *match, size_t *left_out)
{
    SP_TRY(add_side(cells, neighbours, match, true, left_out));
    describe(
        cells, neighbours,
        (struct relation){match, "self", match->function_id, {match->self, match->self_samples}});
    SP_TRY(sp_cells_end_row(cells));
    return add_side(cells, neighbours, match, false, left_out);
}

static struct sp_error *print_matches(const struct neighbours *neighbours,
                                      const struct sp_totals *matches)
{
    struct sp_printer *printer = neighbours->report->printer;
    SP_AUTO_CELLS struct sp_cells cells = {.table.printer = printer};
    SP_FOR_EACH (match, &matches->rows) {
        size_t left_out = 0;
        if (match != matches->rows.items)
            sp_print_blank_line(printer);
        sp_print_match(neighbours->report, match);
        SP_TRY(add_match(&cells, neighbours, match, &left_out));
        SP_TRY(sp_cells_end_section(&cells));
        sp_print_left_out(printer, left_out, "row");
    }
    if (sp_printer_is_prose(printer))
        return NULL;
    return sp_cells_finish(&cells);
}

struct sp_error *sp_report_callers(const struct sp_report *report)
{
    SP_AUTO_TOTALS struct sp_totals matches = {0}, calls = {0};
    size_t left_out;
    SP_TRY(sp_find_matches(report, &matches, &left_out));
    SP_TRY(sp_selection_totals(report->selection, 0, SP_TOTALS_CALLS, &calls));
    sp_vector_sort(&calls.rows, compare_calls);
    sp_print_overview(report->printer, report->profile);
    SP_TRY(print_matches(&(struct neighbours){report, sp_overview_of(report->profile), calls},
                         &matches));
    sp_print_left_out(report->printer, left_out, "matching function");
    return sp_printer_flush(report->printer);
}
