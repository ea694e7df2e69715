/* The other end of spoolprof.h. */
#include "recorder/agent/agent.h"
#include "recorder/agent/callgrind.h"

#define SPOOLPROF_DISABLE
#include "recorder/include/spoolprof.h"

/* Marks that are lost must not change how the others nest. So an end that does not fit is sent
 * later, and a region whose beginning does not fit is left out with all that is inside it. */
static bool send_owed_ends(void)
{
    while (sp_thread.owed_region_ends &&
           sp_send_value(SP_MESSAGE_REGION_END, 0, NULL, SP_WAIT_BRIEFLY))
        sp_thread.owed_region_ends--;
    return !sp_thread.owed_region_ends;
}

static void begin_region(const char *name)
{
    if (sp_thread.skipped_regions || !send_owed_ends() ||
        !sp_send_value(SP_MESSAGE_REGION_BEGIN, 0, name, SP_WAIT_BRIEFLY))
        sp_thread.skipped_regions++;
}

static void end_region(void)
{
    if (sp_thread.skipped_regions) {
        sp_thread.skipped_regions--;
    } else {
        sp_thread.owed_region_ends++;
        send_owed_ends();
    }
}

static void set_paused(bool paused)
{
    if (sp_agent.settings.timer_period_ns)
        sp_send_clock(sp_thread.tid, SP_WAIT_BRIEFLY);
    /* In this order, every sample that is taken lies outside the pause that sp-rec is told of. */
    if (!paused)
        sp_send_value(SP_MESSAGE_RESUME, 0, NULL, SP_WAIT_FOR_READER);
    __atomic_store_n(&sp_agent.channel.header->paused, paused, __ATOMIC_SEQ_CST);
    if (paused)
        sp_send_value(SP_MESSAGE_PAUSE, 0, NULL, SP_WAIT_FOR_READER);
}

SP_EXPORT void spoolprof_mark(int mark, const char *name);
void spoolprof_mark(int mark, const char *name)
{
    /* Under --backend callgrind there is no channel. */
    if (!sp_agent_is_recording()) {
        sp_callgrind_mark(mark, name);
        return;
    }
    if (mark == SP_MARK_REGION_BEGIN_ && sp_agent.settings.regions)
        begin_region(name);
    else if (mark == SP_MARK_REGION_END_ && sp_agent.settings.regions)
        end_region();
    else if ((mark == SP_MARK_PAUSE_ || mark == SP_MARK_RESUME_) && sp_agent.settings.pausing)
        set_paused(mark == SP_MARK_PAUSE_);
}
