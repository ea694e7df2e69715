#include "analyze/budget/print.h"

#include "analyze/report/cells.h"
#include "formats/base/interner.h"

enum {
    /* A comment on a pull request has a size limit, and its reader has one too. */
    MOST_BREAKDOWNS = 10
};

static const struct {
    const char *word, *capitals;
    enum sp_style style;
} results[] = {
    [SP_BUDGET_PASS] = {"pass", "PASS", SP_STYLE_GREEN},
    [SP_BUDGET_FAIL] = {"fail", "FAIL", SP_STYLE_RED},
    [SP_BUDGET_UNDECIDED] = {"undecided", "UNDECIDED", SP_STYLE_YELLOW},
};

static const char *const parts[] = {
    [SP_BUDGET_TOTAL] = "total", [SP_BUDGET_FUNCTION] = "function", [SP_BUDGET_REGION] = "region"};

void sp_budget_append_verdict(struct sp_buffer *text, const struct sp_budget *budget)
{
    size_t counts[SP_COUNT_OF(results)] = {0};
    SP_FOR_EACH (limit, &budget->limits)
        counts[sp_budget_judge_limit(limit)]++;
    sp_buffer_printf(text, "Budget %s: %zu of %zu limit%s kept",
                     results[sp_budget_judge(budget)].capitals, counts[SP_BUDGET_PASS],
                     budget->limits.count, sp_plural((double)budget->limits.count));
    if (counts[SP_BUDGET_FAIL])
        sp_buffer_printf(text, ", %zu exceeded", counts[SP_BUDGET_FAIL]);
    if (counts[SP_BUDGET_UNDECIDED])
        sp_buffer_printf(text, ", %zu undecided", counts[SP_BUDGET_UNDECIDED]);
    sp_buffer_byte(text, '.');
}

/* Amounts are whole numbers, as in the file: 1.2 MiB over a limit of 1.2 MiB would say nothing. */
static void put_limit(struct sp_cells *cells, const struct sp_budget_limit *limit)
{
    enum sp_budget_result result = sp_budget_judge_limit(limit);
    const char *shown = results[result].word;
    if (result != SP_BUDGET_PASS)
        shown = results[result].capitals;
    struct sp_value measured = {0}, over = {0}, used = {0};
    if (!limit->doubt || limit->measured)
        measured = sp_integer_value(limit->measured);
    if (result == SP_BUDGET_FAIL)
        over = sp_integer_value(limit->measured - limit->most);
    if (!limit->doubt && limit->most)
        used = sp_percent_value((double)limit->measured, (double)limit->most);

    cells->style = result == SP_BUDGET_PASS ? SP_STYLE_PLAIN : results[result].style;
    SP_PUT(cells, sp_text_value(results[result].word), .key = "result");
    SP_PUT(cells, sp_text_value(shown), .heading = "Result");
    SP_PUT(cells, sp_text_value(limit->measure), "measure", .heading = "Measure");
    SP_PUT(cells, measured, "measured", "Measured", SP_COLUMN_QUANTITY,
           .measure = SP_MEASURE_COUNT);
    SP_PUT(cells, sp_integer_value(limit->most), "limit", "Limit", SP_COLUMN_QUANTITY,
           .measure = SP_MEASURE_COUNT);
    SP_PUT(cells, used, NULL, "Used", SP_COLUMN_QUANTITY, SP_MEASURE_PERCENT, .spare = 3,
           .omit_if_empty = true);
    SP_PUT(cells, over, NULL, "Over", SP_COLUMN_CHANGE, SP_MEASURE_COUNT, .spare = 2,
           .omit_if_empty = true);
    SP_PUT(cells, sp_text_value(parts[limit->part]), "part", .heading = "Part", .spare = 1);
    SP_PUT(cells, sp_text_value(limit->name), "name", "Name", SP_COLUMN_FUNCTION,
           .omit_if_empty = true);
    SP_PUT(cells, sp_text_value(sp_budget_doubt(limit)), .key = "doubt");
}

/* What needs attention comes first. */
static struct sp_error *print_limits(struct sp_printer *printer, const struct sp_budget *budget)
{
    static const enum sp_budget_result order[] = {SP_BUDGET_FAIL, SP_BUDGET_UNDECIDED,
                                                  SP_BUDGET_PASS};
    SP_AUTO_CELLS struct sp_cells cells = {.table.printer = printer};
    for (size_t i = 0; i < SP_COUNT_OF(order); i++) {
        SP_FOR_EACH (limit, &budget->limits) {
            if (sp_budget_judge_limit(limit) != order[i])
                continue;
            put_limit(&cells, limit);
            SP_TRY(sp_cells_end_row(&cells));
        }
    }
    put_limit(&cells, budget->limits.items);
    return sp_cells_finish(&cells);
}

static struct sp_error *print_doubts(struct sp_printer *printer, const struct sp_budget *budget)
{
    SP_AUTO_INTERNER struct sp_interner printed = {0};
    SP_FOR_EACH (limit, &budget->limits) {
        const char *doubt = sp_budget_doubt(limit);
        if (!doubt)
            continue;
        size_t known = printed.keys.count;
        uint32_t number;
        SP_TRY(sp_intern_string(&printed, doubt, &number));
        if (number < known)
            continue;
        sp_print_blank_line(printer);
        sp_print_paragraph(printer, SP_STYLE_PLAIN, 0, "Undecided, first for %s in %s: %s",
                           limit->measure, limit->name ? limit->name : "total", doubt);
    }
    return NULL;
}

static void put_contributor(struct sp_cells *cells, const struct sp_budget_limit *limit,
                            const struct sp_budget_contributor *contributor)
{
    SP_PUT(cells, sp_integer_value(contributor->self), NULL, "Self", SP_COLUMN_QUANTITY,
           .measure = SP_MEASURE_COUNT);
    SP_PUT(cells, sp_percent_value((double)contributor->self, (double)limit->measured), NULL,
           "Share", .kind = SP_COLUMN_SHARE);
    SP_PUT(cells, sp_text_value(contributor->function), NULL, "Function",
           .kind = SP_COLUMN_FUNCTION);
}

static struct sp_error *print_breakdown(struct sp_printer *printer,
                                        const struct sp_budget_limit *limit)
{
    sp_print_blank_line(printer);
    sp_print_paragraph(printer, SP_STYLE_BOLD, 0, "The largest parts of %s in %s:", limit->measure,
                       limit->name ? limit->name : "total");
    SP_AUTO_CELLS struct sp_cells cells = {.table.printer = printer};
    for (size_t i = 0; i < SP_BUDGET_CONTRIBUTORS && limit->contributors[i].function; i++) {
        put_contributor(&cells, limit, &limit->contributors[i]);
        SP_TRY(sp_cells_end_row(&cells));
    }
    put_contributor(&cells, limit, limit->contributors);
    return sp_cells_finish(&cells);
}

struct sp_error *sp_budget_print(struct sp_printer *printer, const struct sp_budget *budget)
{
    if (!sp_printer_is_prose(printer))
        return print_limits(printer, budget);
    SP_AUTO_BUFFER struct sp_buffer verdict = {0};
    sp_budget_append_verdict(&verdict, budget);
    SP_TRY_ALLOC(sp_buffer_string(&verdict));
    sp_print_paragraph(printer, results[sp_budget_judge(budget)].style, 0, "%s", verdict.data);
    sp_print_blank_line(printer);
    SP_TRY(print_limits(printer, budget));
    SP_TRY(print_doubts(printer, budget));
    size_t breakdowns = 0;
    SP_FOR_EACH (limit, &budget->limits)
        if (sp_budget_judge_limit(limit) == SP_BUDGET_FAIL && breakdowns++ < MOST_BREAKDOWNS)
            SP_TRY(print_breakdown(printer, limit));
    return sp_printer_flush(printer);
}
