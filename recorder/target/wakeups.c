#include "recorder/target/wakeups.h"

struct wakeable_thread {
    uint32_t pid;
    bool is_off_cpu;
    bool is_woken;      /* since it last got a CPU */
    uint32_t waker_tid; /* of that wake-up, as the backend gave it */
};

void sp_wakeups_free(struct sp_wakeups *wakeups)
{
    SP_MAP_FOR_EACH (entry, &wakeups->threads)
        free(entry->pointer);
    sp_map_free(&wakeups->threads);
}

static struct sp_error *add_thread(struct sp_wakeups *wakeups, const struct sp_record *record)
{
    SP_AUTO_FREE struct wakeable_thread *thread = calloc(1, sizeof *thread);
    SP_TRY_ALLOC(thread);
    struct sp_map_entry *entry = sp_map_insert(&wakeups->threads, record->tid);
    SP_TRY_ALLOC(entry);
    thread->pid = record->pid;
    free(entry->pointer);
    entry->pointer = SP_TAKE(thread);
    return NULL;
}

struct sp_error *sp_wakeups_observe(struct sp_wakeups *wakeups, const struct sp_record *record)
{
    if (record->type == SP_RECORD_FORK || record->type == SP_RECORD_EXEC ||
        record->type == SP_RECORD_LIVE_THREAD)
        return add_thread(wakeups, record);
    struct wakeable_thread *thread = sp_map_pointer(&wakeups->threads, record->tid);
    if (!thread)
        return NULL;
    if (record->type == SP_RECORD_EXIT) {
        free(thread);
        sp_map_remove(&wakeups->threads, record->tid);
    } else if (record->type == SP_RECORD_SWITCH) {
        thread->is_off_cpu = record->context_switch.flags & SP_SWITCH_OUT;
        if (!thread->is_off_cpu)
            thread->is_woken = false;
    }
    return NULL;
}

bool sp_wakeups_admit(struct sp_wakeups *wakeups, struct sp_record *record)
{
    struct wakeable_thread *thread = sp_map_pointer(&wakeups->threads, record->tid);
    struct sp_wakeup_record *wakeup = &record->wakeup;
    if (!thread)
        return false;
    record->pid = thread->pid;
    if (wakeup->flags & SP_WAKEUP_WITHDRAWN) {
        if (thread->is_off_cpu || !thread->is_woken)
            return false;
        thread->is_woken = false;
        return true;
    }
    /* Some kernels report it to the events of both threads. */
    if (thread->is_woken && thread->waker_tid == wakeup->waker_tid)
        return false;
    thread->is_woken = true;
    thread->waker_tid = wakeup->waker_tid;
    const struct wakeable_thread *waker = sp_map_pointer(&wakeups->threads, wakeup->waker_tid);
    if (!waker || waker->pid != wakeup->waker_pid)
        *wakeup = (struct sp_wakeup_record){0};
    return true;
}

struct sp_error *sp_wakeups_restate(const struct sp_wakeups *wakeups, uint64_t time_ns,
                                    struct sp_sink *sink)
{
    SP_MAP_FOR_EACH (entry, &wakeups->threads) {
        const struct wakeable_thread *thread = entry->pointer;
        struct sp_record record = {.type = SP_RECORD_WAKEUP,
                                   .pid = thread->pid,
                                   .tid = (uint32_t)entry->key,
                                   .time_ns = time_ns};
        if (thread->is_off_cpu && thread->is_woken)
            SP_TRY(sink->take(sink, &record));
    }
    return NULL;
}
