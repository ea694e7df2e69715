/* The selected waits, with those of idle threads marked, and their sums by line or by lock.
 * docs/waits.md says what counts as idle. */
#pragma once

#include "analyze/report/wakers.h"

struct sp_listed_wait {
    struct sp_time_span span;
    int64_t object; /* may be SP_UNKNOWN */
    bool is_idle;
    bool is_for_lock; /* it has an object, and that is no condition variable */
};

struct sp_wait_list {
    struct sp_call_sites *sites;
    SP_VECTOR(struct sp_listed_wait) waits;
    int64_t busy_ns, idle_ns;
    int64_t runnable_ns; /* the preemptions that pass the filters */
};

bool sp_says_wakers_are_missing(const struct sp_profile_diagnostic *diagnostic);

/* Set `sites`, and zero the rest. */
SP_MUST_CHECK struct sp_error *sp_list_waits(struct sp_wait_list *list);
void sp_wait_list_free(struct sp_wait_list *list);

struct sp_wait_group {
    struct sp_time_spans waits;
    int64_t total_ns, count, longest_ns;
    int64_t delay_ns; /* between the wake-ups that were seen and getting a CPU */
    bool is_idle, is_lock, has_waker;
    enum sp_wait_reason reason;
    int64_t object; /* SP_UNKNOWN unless all its waits have the same, in one process */
    uint32_t process_id;
    uint32_t stack_id; /* the one with the most time */
    size_t thread_count;
    size_t order; /* in which they were met, to break ties */
};

/* Zeroed, it is empty. Idle ones come last, and otherwise the largest first. */
struct sp_wait_groups {
    struct sp_wait_group *items;
    size_t count, capacity;
};

enum sp_wait_grouping {
    SP_WAITS_BY_LINE,
    SP_WAITS_BY_LOCK,    /* other waits are left out */
    SP_WAITS_BY_SUBJECT, /* by lock for a lock that matters by itself, else by line; none idle */
};

SP_MUST_CHECK struct sp_error *sp_group_waits(const struct sp_wait_list *list,
                                              enum sp_wait_grouping grouping,
                                              struct sp_wait_groups *groups);
void sp_wait_groups_free(struct sp_wait_groups *groups);
#define SP_AUTO_WAIT_GROUPS __attribute__((cleanup(sp_wait_groups_free)))

/* How many functions from the call site up tell two groups of this reason apart. */
uint32_t sp_telling_path_length(enum sp_wait_reason reason);
