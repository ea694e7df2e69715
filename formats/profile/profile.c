#include "formats/profile/profile.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "formats/base/clock.h"
#include "formats/base/text.h"

static void add_figure(int64_t *sum, int64_t figure)
{
    if (__builtin_add_overflow(*sum, figure, sum))
        *sum = INT64_MAX;
}

void sp_add_figures(struct sp_profile_figures *sum, const struct sp_profile_figures *figures)
{
    add_figure(&sum->samples, figures->samples);
    add_figure(&sum->weight, figures->weight);
    add_figure(&sum->complete_samples, figures->complete_samples);
    add_figure(&sum->guessed_samples, figures->guessed_samples);
    add_figure(&sum->unnamed_samples, figures->unnamed_samples);
    add_figure(&sum->unsampled_rows, figures->unsampled_rows);
    add_figure(&sum->unsampled_weight, figures->unsampled_weight);
}

struct stack_sums {
    uint32_t event_id;
    struct sp_stack_weight *weights;
};

static struct sp_error *add_to_stack(void *context, const struct sp_profile_sample *sample)
{
    const struct stack_sums *sums = context;
    if (!sums->event_id || sample->event_id == sums->event_id) {
        sums->weights[sample->stack_id].weight += sample->weight;
        sums->weights[sample->stack_id].samples++;
    }
    return NULL;
}

struct sp_error *sp_profile_sum_stacks(const struct sp_profile *profile, uint32_t event_id,
                                       struct sp_stack_weight **weights)
{
    SP_AUTO_FREE struct sp_stack_weight *new = calloc(profile->stacks.count, sizeof *new);
    SP_TRY_ALLOC(new);
    struct stack_sums sums = {event_id, new};
    SP_TRY(profile->for_each_sample(profile, SP_ORDER_STORED, add_to_stack, &sums));
    *weights = SP_TAKE(new);
    return NULL;
}

int64_t sp_profile_start_ns(const struct sp_profile_run *run)
{
    /* Later than this, adding a sample's time could overflow. */
    const time_t latest = 6000000000;
    struct tm fields = {0};
    if (!run->started_at)
        return SP_UNKNOWN;
    const char *rest = strptime(run->started_at, "%Y-%m-%dT%H:%M:%S", &fields);
    if (!rest)
        return SP_UNKNOWN;
    time_t seconds = timegm(&fields);
    if (seconds < 0 || seconds > latest)
        return SP_UNKNOWN;
    int64_t ns = seconds * (int64_t)SP_NS_PER_SECOND;
    if (*rest != '.')
        return ns;
    int64_t place = SP_NS_PER_SECOND / 10;
    for (const char *digit = rest + 1; isdigit((unsigned char)*digit); digit++) {
        ns += (*digit - '0') * place;
        place /= 10;
    }
    return ns;
}

const char *sp_profile_unwind_name(enum sp_profile_unwind unwind)
{
    static const char *const names[] = {"complete", "truncated", "missing_binary", "no_unwind_info",
                                        "broken",   "unknown",   "unsampled"};
    return names[unwind];
}

const char *sp_profile_kind_name(enum sp_profile_frame_kind kind)
{
    static const char *const names[] = {"user", "kernel", "jit", "python"};
    return names[kind];
}

char *sp_folded_name(const char *name)
{
    char *copy = strdup(name);
    for (char *at = copy; at && *at; at++) {
        if (*at == ';')
            *at = ':';
        else if (*at == '\r' || *at == '\n')
            *at = ' ';
    }
    return copy;
}

struct sp_object_name sp_name_wait_object(const struct sp_profile *profile, uint32_t process_id,
                                          enum sp_wait_reason reason, int64_t object)
{
    struct sp_object_name name = {""};
    if (object == SP_UNKNOWN)
        return name;
    if (profile->runs.items[profile->processes.items[process_id].run_id].scrubbed)
        snprintf(name.text, sizeof name.text, "#%lld", (long long)object);
    else if (reason == SP_WAIT_LOCK)
        snprintf(name.text, sizeof name.text, "0x%llx", (unsigned long long)object);
    else
        snprintf(name.text, sizeof name.text, "fd %lld", (long long)object);
    return name;
}

bool sp_run_has_sums(const struct sp_profile_run *run)
{
    return run->backend &&
           (strcmp(run->backend, "folded") == 0 || sp_starts_with(run->backend, "callgrind"));
}

bool sp_event_is_exact(const struct sp_profile_run *run, const struct sp_profile_event *event)
{
    return run->backend && strcmp(run->backend, "callgrind") == 0 &&
           strcmp(event->name, "instructions") == 0;
}

bool sp_profile_has_paused_counts(const struct sp_profile *profile)
{
    SP_FOR_EACH (diagnostic, &profile->diagnostics) {
        if (strcmp(diagnostic->kind, "paused_counts") == 0 &&
            profile->runs.items[diagnostic->run_id].selected)
            return true;
    }
    return false;
}

const struct sp_profile_diagnostic *sp_doubt_of_region(const struct sp_profile *profile,
                                                       const struct sp_profile_region *region)
{
    SP_FOR_EACH (diagnostic, &profile->diagnostics) {
        if (diagnostic->run_id != region->run_id)
            continue;
        if (strcmp(diagnostic->kind, "too_many_regions") == 0 ||
            (strcmp(diagnostic->kind, "shared_region") == 0 &&
             strcmp(diagnostic->subject ?: "", region->name ?: "") == 0))
            return diagnostic;
    }
    return NULL;
}
