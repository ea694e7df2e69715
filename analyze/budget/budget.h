/* A budget is a set of limits on what one run may cost (docs/budgets.md). It is read from a JSON
 * file, then measured against a profile, and then printed or written back with new limits. */
#pragma once

#include <jansson.h>

#include "formats/base/arena.h"
#include "formats/base/vector.h"

enum sp_budget_part {
    SP_BUDGET_TOTAL,
    SP_BUDGET_FUNCTION, /* with what it calls */
    SP_BUDGET_REGION,   /* with the regions nested in it */
};

enum sp_budget_sum {
    SP_BUDGET_WEIGHT,
    SP_BUDGET_ALLOCATIONS,
    SP_BUDGET_PEAK, /* the most bytes that the part's own blocks held at once */
};

enum sp_budget_result {
    SP_BUDGET_PASS,
    SP_BUDGET_FAIL,
    SP_BUDGET_UNDECIDED,
};

enum {
    SP_BUDGET_CONTRIBUTORS = 5
};

struct sp_budget_contributor {
    const char *function; /* NULL past the last */
    int64_t self;
};

struct sp_budget_limit {
    json_t *object; /* of the part, in which `measure` is the key */
    enum sp_budget_part part;
    const char *name; /* of the function or region */
    const char *measure, *event;
    enum sp_budget_sum sum;
    int64_t most;

    /* Measuring fills in the rest. */
    int64_t measured;
    int64_t possible;  /* with the samples that may be the part's, as their callers are unknown */
    const char *doubt; /* why `measured` cannot be judged, or NULL */
    struct sp_budget_contributor contributors[SP_BUDGET_CONTRIBUTORS]; /* largest first */
};

/* Zeroed, it is empty. */
struct sp_budget {
    json_t *document;
    SP_VECTOR(struct sp_budget_limit) limits; /* in the file's order */
    struct sp_arena texts;
};

void sp_budget_free(struct sp_budget *budget);

/* Why the limit is undecided, or NULL if it is not. */
const char *sp_budget_doubt(const struct sp_budget_limit *limit);
enum sp_budget_result sp_budget_judge_limit(const struct sp_budget_limit *limit);
/* One limit that is exceeded fails the budget, whatever is in doubt about the others. */
enum sp_budget_result sp_budget_judge(const struct sp_budget *budget);
