#include "analyze/query/whole_waits.h"

/* A sample of --off-cpu=N that stands for several waits is not one. */
static bool is_single_wait(const struct sp_profile_sample *sample)
{
    return sample->wait.length_ns > 0 && sample->wait.length_ns == sample->weight;
}

static bool continues(const struct sp_profile_sample *first, const struct sp_profile_sample *next)
{
    return is_single_wait(next) && next->time_ns == first->time_ns + first->wait.length_ns &&
           next->thread_id == first->thread_id && next->stored_event_id == first->stored_event_id &&
           next->stack_id == first->stack_id && next->region_id == first->region_id &&
           next->wait.object == first->wait.object;
}

static void extend(struct sp_profile_sample *first, const struct sp_profile_sample *next)
{
    first->weight += next->weight;
    first->wait.length_ns += next->wait.length_ns;
    if (first->wait.woken_ns != SP_UNKNOWN)
        return;
    first->wait.woken_ns = next->wait.woken_ns;
    first->wait.waker_thread_id = next->wait.waker_thread_id;
    first->wait.waker_stack_id = next->wait.waker_stack_id;
}

struct sp_error *sp_wait_joiner_flush(struct sp_wait_joiner *joiner)
{
    if (!joiner->has_wait)
        return NULL;
    joiner->has_wait = false;
    return joiner->visit(joiner->context, &joiner->wait);
}

struct sp_error *sp_wait_joiner_take(void *context, const struct sp_profile_sample *sample)
{
    struct sp_wait_joiner *joiner = context;
    if (joiner->has_wait && continues(&joiner->wait, sample)) {
        extend(&joiner->wait, sample);
        return NULL;
    }
    /* Unsampled time is summed over a stretch, so its row may fall between the parts of a wait. */
    if (sample->unwind == SP_PROFILE_UNSAMPLED && sample->thread_id == joiner->wait.thread_id)
        return joiner->visit(joiner->context, sample);
    SP_TRY(sp_wait_joiner_flush(joiner));
    if (!is_single_wait(sample))
        return joiner->visit(joiner->context, sample);
    joiner->wait = *sample;
    joiner->has_wait = true;
    return NULL;
}
