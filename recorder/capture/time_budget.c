#include "recorder/capture/time_budget.h"

#include "formats/base/clock.h"
#include "formats/base/macros.h"

#define LARGEST_BUDGET_NS (20 * SP_NS_PER_MS)

bool sp_time_budget_start(struct sp_time_budget *budget, unsigned share)
{
    uint64_t now_ns = sp_clock_ns(CLOCK_MONOTONIC);
    budget->left_ns += (int64_t)((now_ns - budget->updated_ns) / share);
    budget->left_ns = SP_MIN(budget->left_ns, (int64_t)LARGEST_BUDGET_NS);
    budget->updated_ns = now_ns;
    if (budget->left_ns <= 0)
        return false;
    budget->started_ns = sp_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    return true;
}

void sp_time_budget_finish(struct sp_time_budget *budget)
{
    budget->left_ns -= (int64_t)(sp_clock_ns(CLOCK_THREAD_CPUTIME_ID) - budget->started_ns);
}
