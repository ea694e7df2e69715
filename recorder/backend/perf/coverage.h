/* Finds the CPU time that no sample covers.
 *
 * A thread's timer runs only while the thread does, and there is one for each CPU. Context switches
 * tell how long that was, and each sample accounts for one period of it. What is left is reported
 * in whole periods as the thread runs, and the rest when it ends.
 *
 * Between threads of one recording the kernel may hand over a running timer, so one thread gets a
 * sample that another has earned. Nothing is reported unless the sum over all threads lacks it too.
 */
#pragma once

#include "formats/base/map.h"
#include "formats/base/vector.h"
#include "formats/spool/record.h"

/* A thread that has ended. The kernel goes on to free its memory, and tells nothing of that. */
struct sp_exiting_thread {
    uint32_t pid, tid, parent_pid; /* `tid` is 0 for none */
    uint64_t start_ns, latest_end_ns;
};

struct sp_covered_cpu {
    struct sp_account *running; /* NULL if no recorded thread is known to be on it */
    uint64_t charged_until_ns;
    uint32_t cause; /* of any period that passes here without a sample; the caller keeps it true */
    bool has_switched;
    uint32_t previous_tid; /* who had the CPU directly before `running`, or 0 */
    uint64_t left_ns;
    struct sp_exiting_thread exiting;
};

struct sp_unsampled_time {
    uint32_t pid, tid;
    uint64_t time_ns;
    struct sp_unsampled_record record;
};

struct sp_coverage {
    uint64_t period_ns;
    SP_VECTOR(struct sp_covered_cpu) cpus; /* by their place among those that are recorded */
    struct sp_map accounts;                /* by tid */
    int64_t uncovered_ns;                  /* of all threads, less what has been reported */
    SP_VECTOR(struct sp_unsampled_time) reports;
    size_t next_report;
    size_t exiting_threads;
    uint64_t switch_cost_ns; /* the CPU time of each turn on a CPU that its switches do not show */
    uint64_t between_switches_ns, switches_in, losses; /* totals, from which that is found */
};

SP_MUST_CHECK struct sp_error *sp_coverage_init(struct sp_coverage *coverage, size_t cpus,
                                                uint64_t period_ns);
void sp_coverage_free(struct sp_coverage *coverage);

/* Follows a SWITCH, EXEC, EXIT, GAP or a sample of CPU time, and ignores other records. The reports
 * that it causes must be passed on before the record. */
SP_MUST_CHECK struct sp_error *sp_coverage_observe(struct sp_coverage *coverage, size_t cpu,
                                                   const struct sp_record *record);

/* Switches were lost, so it is not known who runs on the CPU. */
void sp_coverage_forget_cpu(struct sp_coverage *coverage, size_t cpu);

/* All records before the time have been observed. With `last`, no others will follow. */
SP_MUST_CHECK struct sp_error *sp_coverage_advance(struct sp_coverage *coverage, uint64_t time_ns,
                                                   bool last);

/* Takes the oldest report as an UNSAMPLED record. False if there is none. */
bool sp_coverage_next(struct sp_coverage *coverage, struct sp_record *record);
