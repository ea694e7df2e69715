/* Sums an event's weights by function, line and call, while the stacks are in memory. */
#pragma once

#include "analyze/store/catalog.h"

struct sp_stack_weight {
    uint32_t stack_id;
    uint64_t weight, samples;
};

struct sp_totals;

/* Every location of the catalog is named by now. */
SP_MUST_CHECK struct sp_error *sp_totals_create(const struct sp_catalog *catalog,
                                                struct sp_totals **totals);
void sp_totals_destroy(struct sp_totals *totals);
SP_DEFINE_AUTO(struct sp_totals, sp_totals_destroy)

/* Adds the event's rows to the four tables of totals. */
SP_MUST_CHECK struct sp_error *sp_totals_store(struct sp_totals *totals, int64_t event_id,
                                               const struct sp_stack_weight *stacks, size_t count);
