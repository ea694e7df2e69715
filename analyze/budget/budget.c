#include "analyze/budget/budget.h"

void sp_budget_free(struct sp_budget *budget)
{
    json_decref(budget->document);
    sp_vector_free(&budget->limits);
    sp_arena_free(&budget->texts);
}

const char *sp_budget_doubt(const struct sp_budget_limit *limit)
{
    if (limit->doubt)
        return limit->doubt;
    if (limit->measured <= limit->most && limit->possible > limit->most)
        return "samples without whole stacks may belong here, and would exceed the limit; see "
               "sp-analyze info";
    return NULL;
}

enum sp_budget_result sp_budget_judge_limit(const struct sp_budget_limit *limit)
{
    if (sp_budget_doubt(limit))
        return SP_BUDGET_UNDECIDED;
    return limit->measured > limit->most ? SP_BUDGET_FAIL : SP_BUDGET_PASS;
}

enum sp_budget_result sp_budget_judge(const struct sp_budget *budget)
{
    enum sp_budget_result whole = SP_BUDGET_PASS;
    SP_FOR_EACH (limit, &budget->limits) {
        enum sp_budget_result result = sp_budget_judge_limit(limit);
        if (result == SP_BUDGET_FAIL)
            return result;
        if (result == SP_BUDGET_UNDECIDED)
            whole = result;
    }
    return whole;
}
