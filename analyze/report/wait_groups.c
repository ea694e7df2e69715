#include "analyze/report/wait_groups.h"

#include "formats/base/map.h"

enum {
    /* An idle thread computes, or waits for something that it needs, this much of its time. */
    MOST_BUSY_PERCENT = 2,
    /* It may be woken to start, and to stop. */
    MOST_IDLE_WAKEUPS = 2,
    LEAST_PERCENT_OF_A_LOCK = 2,
    /* A call that polls says nothing of what it waits for. Its callers do. */
    POLL_PATH = 3,
};

/* What a wait says about its thread. */
enum wait_sort {
    HELD_UP,        /* it had work, and could not do it */
    WAITS_FOR_WORK, /* or for an answer, if it does so often */
    PASSES_TIME,
    WAITS_FOR_END, /* of a thread or a process, which has that time too */
};

struct thread_sums {
    int64_t all_ns, busy_ns, for_work_ns, wakeups;
};

struct listing {
    struct sp_wait_list *list;
    struct thread_sums *threads;
    uint8_t *lock_kinds; /* by stack */
    bool *lacks_wakers;  /* by run */
};

enum lock_kind {
    NOT_LOOKED_AT,
    MUTEX,
    CONDITION,
    JOIN,
    OTHER_FUTEX,
};

static enum lock_kind lock_kind_of(struct listing *listing, uint32_t stack_id)
{
    struct sp_call_sites *sites = listing->list->sites;
    uint8_t *kind = &listing->lock_kinds[stack_id];
    if (*kind != NOT_LOOKED_AT)
        return *kind;
    if (sp_site_calls_through(sites, stack_id, "mutex") ||
        sp_site_calls_through(sites, stack_id, "rwlock") ||
        sp_site_calls_through(sites, stack_id, "lll_lock"))
        *kind = MUTEX;
    else if (sp_site_calls_through(sites, stack_id, "join"))
        *kind = JOIN;
    else if (sp_site_calls_through(sites, stack_id, "cond"))
        *kind = CONDITION;
    else
        *kind = OTHER_FUTEX;
    return *kind;
}

/* For a wait that either another thread or a timer may end. Where wakers could not be recorded, a
 * missing one is no sign of a timer. */
static enum wait_sort sort_by_waker(const struct listing *listing,
                                    const struct sp_profile_sample *sample, enum wait_sort if_woken)
{
    const struct sp_profile *profile = listing->list->sites->profile;
    if (sample->wait.waker_thread_id)
        return if_woken;
    if (listing->lacks_wakers[profile->events.items[sample->stored_event_id].run_id])
        return WAITS_FOR_WORK;
    return PASSES_TIME;
}

static enum wait_sort sort_of(struct listing *listing, const struct sp_profile_sample *sample)
{
    if (sample->region_id)
        return HELD_UP;
    switch (sample->wait.reason) {
    case SP_WAIT_CHILD:
        return WAITS_FOR_END;
    case SP_WAIT_SLEEP:
    case SP_WAIT_SIGNAL:
    case SP_WAIT_TERMINAL:
        return PASSES_TIME;
    case SP_WAIT_POLL:
    case SP_WAIT_UNKNOWN:
        return sort_by_waker(listing, sample, WAITS_FOR_WORK);
    case SP_WAIT_NETWORK:
    case SP_WAIT_PIPE:
    case SP_WAIT_IO:
    case SP_WAIT_OTHER:
        return WAITS_FOR_WORK;
    case SP_WAIT_LOCK:
        break;
    default:
        return HELD_UP;
    }
    switch (lock_kind_of(listing, sample->stack_id)) {
    case JOIN:
        return WAITS_FOR_END;
    case CONDITION:
        return sort_by_waker(listing, sample, WAITS_FOR_WORK);
    case OTHER_FUTEX:
        return sort_by_waker(listing, sample, HELD_UP);
    default:
        return HELD_UP;
    }
}

static struct sp_error *sum_thread(void *context, const struct sp_profile_sample *sample)
{
    struct listing *listing = context;
    const struct sp_profile *profile = listing->list->sites->profile;
    const struct sp_profile_event *event = &profile->events.items[sample->stored_event_id];
    struct thread_sums *sums = &listing->threads[sample->thread_id];
    sums->all_ns += sample->weight;
    if (!event->is_wait)
        sums->busy_ns += sample->weight;
    if (!event->is_off_cpu)
        return NULL;
    enum wait_sort sort = sort_of(listing, sample);
    if (sort == HELD_UP) {
        sums->busy_ns += sample->weight;
    } else if (sort == WAITS_FOR_WORK) {
        sums->for_work_ns += sample->weight;
        sums->wakeups++;
    }
    return NULL;
}

static bool only_idles(const struct thread_sums *sums)
{
    int64_t busy_ns = sums->busy_ns;
    if (sums->wakeups > MOST_IDLE_WAKEUPS)
        busy_ns += sums->for_work_ns;
    return sp_percent((double)busy_ns, (double)sums->all_ns) < MOST_BUSY_PERCENT;
}

static struct sp_error *list_wait(void *context, const struct sp_profile_sample *sample)
{
    struct listing *listing = context;
    struct sp_wait_list *list = listing->list;
    struct sp_listed_wait wait = {.span = sp_time_span_of(list->sites->profile, sample),
                                  .object = sample->wait.object};
    if (wait.span.state == SP_STATE_RUNNABLE)
        list->runnable_ns += sample->weight;
    if (wait.span.state != SP_STATE_BLOCKED)
        return NULL;
    enum wait_sort sort = sort_of(listing, sample);
    wait.is_idle = sort == WAITS_FOR_END ||
                   (sort != HELD_UP && only_idles(&listing->threads[sample->thread_id]));
    if (wait.span.reason == SP_WAIT_LOCK && wait.object != SP_UNKNOWN) {
        enum lock_kind kind = lock_kind_of(listing, sample->stack_id);
        wait.is_for_lock = kind == MUTEX || kind == OTHER_FUTEX;
    }
    if (wait.is_idle)
        list->idle_ns += sample->weight;
    else
        list->busy_ns += sample->weight;
    return sp_vector_push(&list->waits, wait);
}

bool sp_says_wakers_are_missing(const struct sp_profile_diagnostic *diagnostic)
{
    return strcmp(diagnostic->kind, "no_wakers") == 0 ||
           strcmp(diagnostic->kind, "no_wait_stacks") == 0;
}

struct sp_error *sp_list_waits(struct sp_wait_list *list)
{
    const struct sp_profile *profile = list->sites->profile;
    SP_AUTO_FREE struct thread_sums *threads = calloc(profile->threads.count, sizeof *threads);
    SP_AUTO_FREE uint8_t *lock_kinds = calloc(profile->stacks.count, sizeof *lock_kinds);
    SP_AUTO_FREE bool *lacks_wakers = calloc(profile->runs.count, sizeof *lacks_wakers);
    SP_TRY_ALLOC(threads && lock_kinds && lacks_wakers);
    SP_FOR_EACH (diagnostic, &profile->diagnostics) {
        if (sp_says_wakers_are_missing(diagnostic))
            lacks_wakers[diagnostic->run_id] = true;
    }
    struct listing listing = {list, threads, lock_kinds, lacks_wakers};
    SP_TRY(profile->for_each_in_time(profile, false, sum_thread, &listing));
    return profile->for_each_in_time(profile, true, list_wait, &listing);
}

void sp_wait_list_free(struct sp_wait_list *list)
{
    sp_vector_free(&list->waits);
}

/* Grouping. */

void sp_wait_groups_free(struct sp_wait_groups *groups)
{
    SP_FOR_EACH (group, groups)
        sp_vector_free(&group->waits);
    sp_vector_free(groups);
}

uint32_t sp_telling_path_length(enum sp_wait_reason reason)
{
    return reason == SP_WAIT_POLL ? POLL_PATH : 1;
}

/* It has no padding, as it is compared as bytes. */
struct wait_key {
    uint64_t is_lock, is_idle, reason, process_id, object, function_id, line, path;
};

static uint32_t process_id_of(const struct sp_wait_list *list, const struct sp_listed_wait *wait)
{
    return list->sites->profile->threads.items[wait->span.thread_id].process_id;
}

static struct wait_key key_of_lock(const struct sp_wait_list *list,
                                   const struct sp_listed_wait *wait)
{
    return (struct wait_key){.is_lock = true,
                             .is_idle = wait->is_idle,
                             .process_id = process_id_of(list, wait),
                             .object = (uint64_t)wait->object};
}

static struct sp_error *key_of_line(const struct sp_wait_list *list,
                                    const struct sp_listed_wait *wait, struct wait_key *key)
{
    const struct sp_time_span *span = &wait->span;
    const struct sp_profile_frame *site = sp_call_site(list->sites, span->stack_id);
    const char *path;
    SP_TRY(sp_call_path(list->sites, span->stack_id, sp_telling_path_length(span->reason), &path));
    *key = (struct wait_key){.is_idle = wait->is_idle,
                             .reason = span->reason,
                             .function_id = site->function_id,
                             .line = site->line,
                             .path = (uintptr_t)path};
    return NULL;
}

static struct sp_error *add_to_group(const struct sp_wait_list *list, struct sp_interner *keys,
                                     const struct wait_key *key, const struct sp_listed_wait *wait,
                                     struct sp_wait_groups *groups)
{
    const struct sp_time_span *span = &wait->span;
    uint32_t number;
    SP_TRY(sp_intern(keys, key, sizeof *key, &number));
    if (number == groups->count) {
        const struct sp_wait_group first = {.is_idle = wait->is_idle,
                                            .is_lock = key->is_lock,
                                            .reason = span->reason,
                                            .object = wait->object,
                                            .process_id = process_id_of(list, wait),
                                            .order = number};
        SP_TRY(sp_vector_push(groups, first));
    }
    struct sp_wait_group *group = &groups->items[number];
    int64_t multiplier = sp_time_span_multiplier(span);
    group->total_ns += span->weight;
    group->count += multiplier;
    group->longest_ns = SP_MAX(group->longest_ns, span->end_ns - span->start_ns);
    if (span->woken_ns != SP_UNKNOWN)
        group->delay_ns += (span->end_ns - span->woken_ns) * multiplier;
    if (span->waker_thread_id)
        group->has_waker = true;
    if (group->object != wait->object || group->process_id != process_id_of(list, wait))
        group->object = SP_UNKNOWN;
    /* The waits come by thread. */
    if (!group->waits.count ||
        group->waits.items[group->waits.count - 1].thread_id != span->thread_id)
        group->thread_count++;
    return sp_vector_push(&group->waits, *span);
}

static struct sp_error *find_main_stack(struct sp_wait_group *group)
{
    SP_AUTO_MAP struct sp_map times = {0};
    uint64_t most_ns = 0;
    SP_FOR_EACH (wait, &group->waits) {
        struct sp_map_entry *time = sp_map_insert(&times, wait->stack_id);
        SP_TRY_ALLOC(time);
        time->value += (uint64_t)wait->weight;
        if (time->value >= most_ns) {
            most_ns = time->value;
            group->stack_id = wait->stack_id;
        }
    }
    return NULL;
}

static int compare_groups(const void *first, const void *second)
{
    const struct sp_wait_group *a = first, *b = second;
    if (a->is_idle != b->is_idle)
        return SP_COMPARE(a->is_idle, b->is_idle);
    if (a->total_ns != b->total_ns)
        return SP_COMPARE(b->total_ns, a->total_ns);
    return SP_COMPARE(a->order, b->order);
}

/* Fills `keys` with those of the locks that have a share of their own worth speaking of. */
static struct sp_error *find_main_locks(const struct sp_wait_list *list, struct sp_interner *keys)
{
    SP_AUTO_INTERNER struct sp_interner locks = {0};
    SP_AUTO_VECTOR SP_VECTOR(int64_t) totals = {0};
    SP_FOR_EACH (wait, &list->waits) {
        if (!wait->is_for_lock || wait->is_idle)
            continue;
        const struct wait_key key = key_of_lock(list, wait);
        uint32_t number;
        SP_TRY(sp_intern(&locks, &key, sizeof key, &number));
        SP_TRY(sp_vector_resize(&totals, locks.keys.count));
        totals.items[number] += wait->span.weight;
        if (sp_percent((double)totals.items[number], (double)list->busy_ns) >=
            LEAST_PERCENT_OF_A_LOCK)
            SP_TRY(sp_intern(keys, &key, sizeof key, &number));
    }
    return NULL;
}

struct sp_error *sp_group_waits(const struct sp_wait_list *list, enum sp_wait_grouping grouping,
                                struct sp_wait_groups *groups)
{
    SP_AUTO_INTERNER struct sp_interner keys = {0}, main_locks = {0};
    if (grouping == SP_WAITS_BY_SUBJECT)
        SP_TRY(find_main_locks(list, &main_locks));
    SP_FOR_EACH (wait, &list->waits) {
        if ((grouping == SP_WAITS_BY_LOCK && !wait->is_for_lock) ||
            (grouping == SP_WAITS_BY_SUBJECT && wait->is_idle))
            continue;
        struct wait_key key = key_of_lock(list, wait);
        uint32_t number;
        bool is_main_lock =
            wait->is_for_lock && sp_interner_find(&main_locks, &key, sizeof key, &number);
        if (grouping != SP_WAITS_BY_LOCK && !is_main_lock)
            SP_TRY(key_of_line(list, wait, &key));
        SP_TRY(add_to_group(list, &keys, &key, wait, groups));
    }
    SP_FOR_EACH (group, groups)
        SP_TRY(find_main_stack(group));
    sp_vector_sort(groups, compare_groups);
    return NULL;
}
