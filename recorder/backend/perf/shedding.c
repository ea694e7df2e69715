#include "recorder/backend/perf/shedding.h"

#include "formats/base/clock.h"

/* Short copies cut many stacks, so a brief loss is the smaller harm. */
#define WINDOW_NS SP_NS_PER_SECOND
#define BEARABLE_LOSS_NS (100 * SP_NS_PER_MS)
/* Whole copies are tried again after this long without trouble. */
#define CALM_NS (2 * SP_NS_PER_SECOND)

bool sp_shedding_update(struct sp_shedding *shedding, uint64_t now_ns, uint64_t backlog_ns,
                        bool overflowed)
{
    bool was_on = shedding->is_on;
    if (now_ns - shedding->window_start_ns > WINDOW_NS) {
        shedding->window_start_ns = now_ns;
        shedding->lost_ns = 0;
    }
    if ((overflowed || was_on) && backlog_ns > shedding->ring_ns)
        shedding->lost_ns += backlog_ns - shedding->ring_ns;
    if (shedding->lost_ns > BEARABLE_LOSS_NS)
        shedding->until_ns = now_ns + CALM_NS;
    shedding->is_on = now_ns < shedding->until_ns;
    return shedding->is_on != was_on;
}
