/* top --by value: for each argument, what its function cost with each value, or range of values. */
#include <inttypes.h>

#include "analyze/report/overview.h"
#include "analyze/report/report.h"
#include "formats/profile/argument_costs.h"

enum {
    MOST_ROWS = 12, /* of one argument, unless it is an enum */
    LEAST_POWERS = 4,
};

#define SIGN_BIT (UINT64_C(1) << 63)

/* Values from one to another, and their cost together. */
struct value_range {
    const struct sp_value_cost *low, *high; /* NULL for what is not known */
    struct sp_value_cost cost;
};

static int compare_unsigned(const void *a, const void *b)
{
    return SP_COMPARE(((const struct sp_value_cost *)a)->bits,
                      ((const struct sp_value_cost *)b)->bits);
}

static int compare_signed(const void *a, const void *b)
{
    return SP_COMPARE((int64_t)((const struct sp_value_cost *)a)->bits,
                      (int64_t)((const struct sp_value_cost *)b)->bits);
}

/* A function's arguments all have its weight, so they stay together. */
static int compare_arguments(const void *first, const void *second)
{
    const struct sp_argument_cost *a = first, *b = second;
    if (a->weight != b->weight)
        return SP_COMPARE(b->weight, a->weight);
    if (a->function_id != b->function_id)
        return SP_COMPARE(a->function_id, b->function_id);
    return SP_COMPARE(a->order, b->order);
}

/* How an argument's sorted values are grouped: by powers of two, or else in equal steps. */
struct scale {
    const struct sp_argument_cost *argument;
    unsigned bits_per_group;
    uint64_t step;
};

static int64_t group_of(const struct scale *scale, uint64_t bits)
{
    if (scale->step)
        return (int64_t)((bits - scale->argument->values.items[0].bits) / scale->step);
    if (!bits)
        return 0;
    bool is_negative = scale->argument->is_signed && bits & SIGN_BIT;
    uint64_t magnitude = is_negative ? -bits : bits;
    int64_t group = 1 + (63 - __builtin_clzll(magnitude)) / scale->bits_per_group;
    return is_negative ? -group : group;
}

static size_t count_groups(const struct scale *scale)
{
    const struct sp_value_cost *values = scale->argument->values.items;
    size_t count = 1;
    for (size_t i = 1; i < scale->argument->values.count; i++)
        if (group_of(scale, values[i].bits) != group_of(scale, values[i - 1].bits))
            count++;
    return count;
}

static struct scale choose_scale(const struct sp_argument_cost *argument)
{
    size_t count = argument->values.count;
    if (count <= MOST_ROWS || argument->kind == SP_SCALAR_ENUM)
        return (struct scale){argument, .step = 1};
    struct scale scale = {argument, .bits_per_group = 1};
    if (count_groups(&scale) < LEAST_POWERS && argument->kind != SP_SCALAR_POINTER) {
        uint64_t span = argument->values.items[count - 1].bits - argument->values.items[0].bits;
        scale.step = span / MOST_ROWS + 1;
    }
    while (count_groups(&scale) > MOST_ROWS)
        scale.bits_per_group++;
    return scale;
}

static struct sp_value value_text(struct sp_cells *cells, const struct sp_argument_cost *argument,
                                  const struct sp_value_cost *value)
{
    if (!value)
        return (struct sp_value){0};
    if (value->enumerator)
        return sp_text_value(value->enumerator);
    if (argument->kind == SP_SCALAR_BOOLEAN)
        return sp_text_value(value->bits ? "true" : "false");
    if (argument->kind == SP_SCALAR_POINTER)
        return sp_cell_text(cells, "%#" PRIx64, value->bits);
    if (argument->is_signed)
        return sp_cell_text(cells, "%" PRId64, (int64_t)value->bits);
    return sp_cell_text(cells, "%" PRIu64, value->bits);
}

/* For programs, an integer is a number, unless only an unsigned one can hold it. */
static struct sp_value value_field(struct sp_cells *cells, const struct sp_argument_cost *argument,
                                   const struct sp_value_cost *value)
{
    bool is_integer = value && !value->enumerator && argument->kind != SP_SCALAR_BOOLEAN &&
                      argument->kind != SP_SCALAR_POINTER;
    if (is_integer && (argument->is_signed || !(value->bits & SIGN_BIT)))
        return sp_integer_value((int64_t)value->bits);
    return value_text(cells, argument, value);
}

static void describe(struct sp_cells *cells, const struct sp_report *report,
                     const struct sp_argument_cost *argument, const struct value_range *range)
{
    const struct sp_overview overview = sp_overview_of(report->profile);
    const struct sp_profile_function *function =
        &report->profile->functions.items[argument->function_id];
    const struct sp_value_cost *cost = &range->cost;
    struct sp_value low = value_text(cells, argument, range->low);
    struct sp_value high = value_text(cells, argument, range->high);
    struct sp_value shown = low;
    if (!range->low)
        shown = sp_text_value("(not known)");
    else if (range->low != range->high && low.text && high.text)
        shown = sp_cell_text(cells, "%s to %s", low.text, high.text);

    SP_PUT(cells, sp_percent_value((double)cost->weight, (double)argument->weight), .heading = "",
           .kind = SP_COLUMN_BAR, .spare = 3, .style = SP_STYLE_CYAN, .omit_if_empty = true);
    sp_put_share(cells, &overview, "Total", sp_integer_value(cost->weight), true);
    SP_PUT(cells, shown, .heading = "Value");
    struct sp_value at_call = {0};
    if (range->low)
        at_call = sp_percent_value((double)cost->weight_at_call, (double)cost->weight);
    SP_PUT(cells, at_call, .heading = "At the call", .kind = SP_COLUMN_SHARE, .style = SP_STYLE_DIM,
           .omit_if_empty = true);

    SP_PUT(cells, sp_text_value(function->name), .key = "function");
    SP_PUT(cells, sp_text_value(function->signature), .key = "signature");
    SP_PUT(cells, sp_text_value(sp_module_name_of(report->profile, argument->function_id)),
           .key = "module");
    SP_PUT(cells, sp_text_value(argument->name), .key = "argument");
    SP_PUT(cells, sp_text_value(argument->type), .key = "type");
    SP_PUT(cells, value_field(cells, argument, range->low), .key = "low");
    SP_PUT(cells, value_field(cells, argument, range->high), .key = "high");
    sp_put_event(cells, overview.event);
    SP_PUT(cells, sp_integer_value(cost->weight), .key = "total");
    SP_PUT(cells, sp_percent_value((double)cost->weight, (double)overview.shown.weight),
           .key = "total_percent");
    SP_PUT(cells, sp_integer_value(cost->samples), .key = "total_samples");
    SP_PUT(cells, sp_integer_value(cost->weight_at_call), .key = "total_at_call");
}

static struct sp_error *add_ranges(struct sp_cells *cells, const struct sp_report *report,
                                   const struct sp_argument_cost *argument)
{
    const struct scale scale = choose_scale(argument);
    const struct sp_value_cost *end = argument->values.items + argument->values.count;
    struct value_range range = {0};
    SP_FOR_EACH (value, &argument->values) {
        if (!range.low)
            range.low = value;
        range.high = value;
        range.cost.weight += value->weight;
        range.cost.samples += value->samples;
        range.cost.weight_at_call += value->weight_at_call;
        if (value + 1 < end && group_of(&scale, value[1].bits) == group_of(&scale, value->bits))
            continue;
        describe(cells, report, argument, &range);
        SP_TRY(sp_cells_end_row(cells));
        range = (struct value_range){0};
    }
    return NULL;
}

static struct sp_error *print_argument(struct sp_cells *cells, const struct sp_report *report,
                                       struct sp_argument_cost *argument)
{
    sp_print_paragraph(report->printer, SP_STYLE_BOLD, 0, "by %s (%s)", argument->name,
                       argument->type);
    sp_vector_sort(&argument->values, argument->is_signed ? compare_signed : compare_unsigned);
    if (argument->values.count)
        SP_TRY(add_ranges(cells, report, argument));
    if (argument->unknown.samples) {
        describe(cells, report, argument, &(struct value_range){.cost = argument->unknown});
        SP_TRY(sp_cells_end_row(cells));
    }
    return sp_cells_end_section(cells);
}

static struct sp_error *explain_no_values(const struct sp_database *database)
{
    int64_t has_values;
    SP_TRY(sp_database_integer(database, "SELECT EXISTS (SELECT * FROM _arguments)", &has_values));
    if (has_values)
        return sp_error_new("none of the selected samples has argument values");
    return sp_error_new("the profile has no argument values; analyze the recording with --values "
                        "REGEX, for functions that have parameters and were built with -g");
}

struct sp_error *sp_report_values(const struct sp_report *report)
{
    struct sp_printer *printer = report->printer;
    SP_AUTO_ARGUMENT_COSTS struct sp_argument_costs costs = {0};
    SP_TRY(sp_read_argument_costs(report->profile, &costs));
    if (!costs.arguments.count)
        return explain_no_values(report->database);
    sp_vector_sort(&costs.arguments, compare_arguments);

    SP_AUTO_CELLS struct sp_cells cells = {.table.printer = printer};
    size_t count = costs.arguments.count;
    if (report->options->limit)
        count = SP_MIN(count, report->options->limit);
    sp_print_overview(printer, report->profile);
    for (size_t i = 0; i < count; i++) {
        struct sp_argument_cost *argument = &costs.arguments.items[i];
        const char *function = report->profile->functions.items[argument->function_id].name;
        if (i)
            sp_print_blank_line(printer);
        if (!i || argument[-1].function_id != argument->function_id) {
            sp_print_function_heading(printer, function);
            if (printer->format == SP_FORMAT_MARKDOWN)
                sp_print_paragraph(printer, SP_STYLE_BOLD, 0, "%s", function);
        }
        SP_TRY(print_argument(&cells, report, argument));
    }
    if (!sp_printer_is_prose(printer))
        SP_TRY(sp_cells_finish(&cells));
    sp_print_left_out(printer, costs.arguments.count - count, "argument");
    return sp_printer_flush(printer);
}
