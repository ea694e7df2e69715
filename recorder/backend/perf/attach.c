#include "recorder/backend/perf/attach.h"

#include <errno.h>

#include "formats/base/clock.h"

/* A clone that was under way at an attach has returned after this long. */
#define LONGEST_CLONE_NS (500 * SP_NS_PER_MS)

enum {
    MOST_SWEEPS = 64
};

/* What a ring last had of one slot. */
struct sp_last_record {
    size_t counter;
    enum sp_record_type type;
    uint32_t tid;
    uint64_t time_ns;
};

static struct sp_error *attach_thread(struct sp_attachment *attachment, uint32_t tid)
{
    SP_TRY(sp_counters_open(attachment->counters, (int)tid));
    attachment->last_attach_ns = sp_clock_ns(CLOCK_MONOTONIC);
    return sp_map_set(&attachment->covered, tid, attachment->last_attach_ns);
}

/* `*missed` is set if it ended first, perhaps after creating another. */
static struct sp_error *attach_if_allowed(struct sp_attachment *attachment, uint32_t tid,
                                          bool *missed)
{
    struct sp_error *error = attach_thread(attachment, tid);
    if (!error || (error->errnum != ESRCH && error->errnum != EACCES && error->errnum != EPERM))
        return error;
    *missed |= error->errnum == ESRCH;
    attachment->refused_threads += error->errnum != ESRCH;
    sp_error_destroy(error);
    return sp_map_set(&attachment->covered, tid, UINT64_MAX);
}

static struct sp_error *attach_named_process(struct sp_attachment *attachment, uint32_t pid)
{
    SP_AUTO_VECTOR struct sp_pids threads = {0};
    SP_TRY(sp_list_threads(pid, &threads));
    SP_FOR_EACH (tid, &threads) {
        struct sp_error *error =
            sp_map_find(&attachment->covered, *tid) ? NULL : attach_thread(attachment, *tid);
        if (error && error->errnum != ESRCH)
            return sp_error_context(error, "cannot attach to process %u", pid);
        sp_error_destroy(error);
    }
    return NULL;
}

static struct sp_error *list_all_threads(struct sp_attachment *attachment)
{
    SP_AUTO_VECTOR struct sp_pids processes = {0};
    SP_TRY(sp_target_list(attachment->target, &processes));
    SP_FOR_EACH (pid, &processes)
        SP_TRY(sp_list_threads(*pid, &attachment->listed));
    return NULL;
}

static struct sp_error *attach_listed(struct sp_attachment *attachment, bool *missed)
{
    SP_FOR_EACH (tid, &attachment->listed)
        if (!sp_map_find(&attachment->covered, *tid))
            SP_TRY(attach_if_allowed(attachment, *tid, missed));
    attachment->listed.count = 0;
    return NULL;
}

struct sp_error *sp_attachment_begin(struct sp_attachment *attachment,
                                     const struct sp_target *target, struct sp_counters *counters)
{
    *attachment =
        (struct sp_attachment){.target = target, .counters = counters, .next_sweep_ns = 1};
    size_t cpus = counters->host->cpus.count;
    SP_TRY_ALLOC(attachment->last_records =
                     calloc(cpus * counters->slot_count, sizeof *attachment->last_records));
    SP_TRY(list_all_threads(attachment));
    uint64_t threads = attachment->listed.count, events = counters->slot_count - 1;
    /* Each thread's first child may be attached to as well. */
    uint64_t limit = sp_raise_descriptor_limit(sp_plan_descriptors(cpus, 2 * threads, events));
    while (sp_plan_descriptors(cpus, 2 * threads, events) > limit &&
           sp_counters_drop_optional_slot(counters))
        events--;
    SP_TRY(sp_check_descriptors(cpus, threads, events, limit));
    SP_FOR_EACH (pid, &target->pids)
        SP_TRY(attach_named_process(attachment, *pid));
    bool missed = false;
    return attach_listed(attachment, &missed);
}

void sp_attachment_free(struct sp_attachment *attachment)
{
    sp_map_free(&attachment->covered);
    sp_vector_free(&attachment->listed);
    free(attachment->last_records);
}

static struct sp_error *note_fork(struct sp_attachment *attachment, const struct sp_record *fork)
{
    struct sp_map_entry *creator = sp_map_find(&attachment->covered, fork->task.parent_tid);
    if (!creator || fork->time_ns < creator->value)
        return NULL;
    bool may_have_begun_earlier =
        creator->value && fork->time_ns < creator->value + LONGEST_CLONE_NS;
    creator->value = 0;
    if (may_have_begun_earlier)
        return NULL;
    return sp_map_set(&attachment->covered, fork->tid, 0);
}

struct sp_error *sp_attachment_observe(struct sp_attachment *attachment, size_t index,
                                       const struct sp_record *record, bool *duplicate)
{
    struct sp_counters *counters = attachment->counters;
    const struct sp_counter *counter = &counters->open.items[index];
    *duplicate = false;
    if (record->type == SP_RECORD_GAP)
        return NULL;
    /* The counter of a thread's FORK is its creator's, and of a rename the renamer's. */
    uint32_t tid = record->type == SP_RECORD_FORK ? record->task.parent_tid : record->tid;
    struct sp_last_record *last =
        &attachment->last_records[counter->ring->cpu_place * counters->slot_count + counter->slot];
    if (record->type != SP_RECORD_THREAD_NAME && last->type == record->type && last->tid == tid &&
        last->counter != index && record->time_ns - last->time_ns < SP_NS_PER_SECOND &&
        counters->open.items[SP_MIN(index, last->counter)].fd >= 0) {
        /* It inherited the older one, and so all that were opened before that. */
        sp_counters_close_through(counters, SP_MAX(index, last->counter));
        last->type = 0;
        *duplicate = true;
        return NULL;
    }
    if (counter->fd < 0) {
        *duplicate = true;
        return NULL;
    }
    if (record->type == SP_RECORD_EXEC) /* which may give a thread its leader's tid */
        for (size_t i = 0; i < counters->host->cpus.count * counters->slot_count; i++)
            if (attachment->last_records[i].tid == tid)
                attachment->last_records[i].type = 0;
    *last = (struct sp_last_record){index, record->type, tid, record->time_ns};
    if (record->type == SP_RECORD_FORK && attachment->next_sweep_ns)
        return note_fork(attachment, record);
    return NULL;
}

struct sp_error *sp_attachment_sweep(struct sp_attachment *attachment)
{
    uint64_t now_ns = attachment->next_sweep_ns ? sp_clock_ns(CLOCK_MONOTONIC) : 0;
    if (!attachment->next_sweep_ns || now_ns < attachment->next_sweep_ns)
        return NULL;
    bool missed = false;
    if (!attachment->listed.count) {
        SP_TRY(list_all_threads(attachment));
        if (attachment->listed.count)
            return NULL;
    }
    SP_TRY(attach_listed(attachment, &missed));
    uint64_t quiet_ns =
        missed || attachment->last_attach_ns > now_ns ? 0 : now_ns - attachment->last_attach_ns;
    attachment->next_sweep_ns = now_ns + quiet_ns;
    if (quiet_ns > LONGEST_CLONE_NS || ++attachment->sweeps == MOST_SWEEPS) {
        attachment->next_sweep_ns = 0;
        sp_map_free(&attachment->covered);
    }
    return NULL;
}
