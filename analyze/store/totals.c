#include "analyze/store/totals.h"

/* SP_NULL narrows to 0, which is how a total says unknown. */
struct sp_summed_frame sp_summed_frame_of(const struct sp_frame_row *frame)
{
    return (struct sp_summed_frame){.function_id = (uint32_t)frame->function_id,
                                    .outer_function_id = (uint32_t)frame->outer_function_id,
                                    .file_id = (uint32_t)frame->file_id,
                                    .line = (uint32_t)frame->line};
}

static struct sp_error *store_total(struct sp_store *store, int64_t event_id,
                                    enum sp_totals_kind kind, const struct sp_total *sum)
{
    if (kind == SP_TOTALS_FUNCTIONS) {
        const struct sp_function_total_row row = {event_id,          sum->function_id,
                                                  sum->self,         sum->total,
                                                  sum->self_samples, sum->total_samples};
        return sp_store_add(store, &row);
    }
    if (kind == SP_TOTALS_OUTER_FUNCTIONS) {
        const struct sp_outer_function_total_row row = {event_id,          sum->function_id,
                                                        sum->self,         sum->total,
                                                        sum->self_samples, sum->total_samples};
        return sp_store_add(store, &row);
    }
    if (kind == SP_TOTALS_LINES) {
        const struct sp_line_total_row row = {event_id,          sum->function_id,  sum->file_id,
                                              sum->line,         sum->self,         sum->total,
                                              sum->self_samples, sum->total_samples};
        return sp_store_add(store, &row);
    }
    const struct sp_call_edge_row row = {event_id, sum->function_id, sum->caller_id, sum->total,
                                         sum->total_samples};
    return sp_store_add(store, &row);
}

struct sp_error *sp_store_totals(struct sp_store *store, int64_t event_id,
                                 struct sp_summation *summation)
{
    for (enum sp_totals_kind kind = SP_TOTALS_FUNCTIONS; kind <= SP_TOTALS_CALLS; kind++) {
        SP_AUTO_TOTALS struct sp_totals totals = {0};
        SP_TRY(sp_summation_totals(summation, kind, &totals));
        SP_FOR_EACH (sum, &totals.rows)
            SP_TRY(store_total(store, event_id, kind, sum));
    }
    sp_summation_clear(summation);
    return NULL;
}
