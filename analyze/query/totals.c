/* Totals, from the stored ones where the filters allow, else from the samples. */
#include "analyze/query/row.h"

#define SUMS "sum(self), sum(total), sum(self_samples), sum(total_samples)"

/* The columns are those of struct sp_total, in its order. */
static const struct {
    const char *select, *keys;
} stored[] = {
    [SP_TOTALS_FUNCTIONS] = {"function_id, 0, 0, 0, " SUMS " FROM _function_totals", "1"},
    [SP_TOTALS_OUTER_FUNCTIONS] = {"function_id, 0, 0, 0, " SUMS " FROM _outer_function_totals",
                                   "1"},
    [SP_TOTALS_LINES] = {"function_id, file_id, line, 0, " SUMS " FROM _line_totals", "1, 2, 3"},
    [SP_TOTALS_CALLS] = {"callee_id, 0, 0, caller_id, 0, sum(weight), 0, sum(samples) "
                         "FROM _call_edges",
                         "1, 4"},
};

struct reading {
    const struct sp_selection *selection;
    struct sp_totals *totals;
    int64_t self, self_samples; /* so far */
};

static struct sp_error *read_total(void *context, sqlite3_stmt *statement)
{
    struct reading *reading = context;
    const struct sp_profile *profile = &reading->selection->profile;
    struct sp_row row = {.statement = statement};
    struct sp_total total = {.function_id = sp_row_id(&row, profile->functions.count)};
    total.file_id = sp_row_reference(&row, profile->files.count);
    total.line = (uint32_t)sp_row_integer(&row, 0);
    total.caller_id = sp_row_reference(&row, profile->functions.count);
    reading->self += total.self = sp_row_amount(&row);
    total.total = sp_row_amount(&row);
    reading->self_samples += total.self_samples = sp_row_amount(&row);
    total.total_samples = sp_row_amount(&row);
    if (row.damaged || SP_MAX(reading->self, reading->self_samples) > SP_LARGEST_QUANTITY)
        return sp_database_damaged(reading->selection->database, "a total is malformed");
    return sp_vector_push(&reading->totals->rows, total);
}

static struct sp_error *read_stored(const struct sp_selection *selection, uint32_t event_id,
                                    enum sp_totals_kind kind, struct sp_totals *totals)
{
    SP_AUTO_BUFFER struct sp_buffer sql = {0};
    sp_buffer_printf(&sql, "SELECT %s WHERE event_id IN (", stored[kind].select);
    const char *separator = "";
    SP_FOR_EACH (event, &selection->profile.events) {
        if (event->selected && (!event_id || event->id == event_id)) {
            sp_buffer_printf(&sql, "%s%u", separator, event->id);
            separator = ",";
        }
    }
    sp_buffer_printf(&sql, ") GROUP BY %s ORDER BY %s", stored[kind].keys, stored[kind].keys);
    SP_TRY_ALLOC(sp_buffer_string(&sql));
    struct reading reading = {.selection = selection, .totals = totals};
    return sp_database_each_row(selection->database, sp_buffer_string(&sql), read_total, &reading);
}

struct sp_error *sp_selection_totals(struct sp_selection *selection, uint32_t event_id,
                                     enum sp_totals_kind kind, struct sp_totals *totals)
{
    const struct sp_filter *filter = selection->filter;
    if (filter->no_inlines && kind == SP_TOTALS_FUNCTIONS)
        kind = SP_TOTALS_OUTER_FUNCTIONS;
    if (!sp_filter_drops_samples(filter) && !selection->hidden_function_id &&
        (!filter->no_inlines || kind == SP_TOTALS_OUTER_FUNCTIONS))
        return read_stored(selection, event_id, kind, totals);

    SP_TRY(sp_selection_load_stacks(selection));
    SP_AUTO_FREE struct sp_stack_weight *weights = NULL;
    SP_TRY(sp_profile_sum_stacks(&selection->profile, event_id, &weights));
    return sp_totals_of_stacks(&selection->profile, weights, kind, totals);
}
