/* Turns the agents' messages into records. The messages are not trusted. Only the functions marked
 * "live" look at the system, so the rest can be run on made-up messages. */
#pragma once

#include <dirent.h>

#include "formats/base/map.h"
#include "formats/channel/reader.h"
#include "recorder/backend/preload/preload.h"

struct sp_seen_thread {
    uint32_t tid;
    char name[SP_THREAD_NAME_SIZE];
    /* The names of regions begun during a pause, each with its NUL. They begin when it ends. */
    struct sp_buffer paused_regions;

    uint64_t clock_ns, read_ns;   /* its CPU time as last known, and when that was */
    uint64_t owed_ns, settled_ns; /* the part of that which no record has, and when it was last 0 */
    uint64_t earlier_ns;          /* the part of `owed_ns` that may be from before it last slept */
    uint64_t timed_ns, samples;   /* its CPU time with a working timer, and what came of it */
    bool has_no_timer, is_blocked;
};

/* One pid, through all its programs. */
struct sp_seen_process {
    uint32_t pid, parent_pid;
    struct sp_map threads; /* tid to sp_seen_thread; empty while no program is known to run in it */
    char name[SP_THREAD_NAME_SIZE];
    uint64_t program_ns; /* when an agent last started in it */
    uint64_t gone_ns;    /* when it was found to be no more */
    uint64_t exit_ns;    /* when it said that it ends */
    uint64_t read_ns;    /* when its threads were last read */

    uint64_t cpu_time_ns, polled_cpu_time_ns; /* the most that is known, and the last reading */
    uint64_t loaded_cpu_time_ns, sampled_ns;  /* before and since its agent started */
    uint64_t counted_ns; /* what its threads' clocks and its own UNSAMPLED records add up to */
    uint64_t settled_ns; /* when that was last known to be all */
    /* The CPU time of the descendants that it has reaped: its own word once it has exited, and
     * until then that of those that are known to have ended. */
    uint64_t children_ns;
    uint64_t credited_ns; /* how much of its own and of that is in its parent's `children_ns` */
    uint64_t earlier_strays_ns; /* the translator's `strays_ns` when it began */

    bool has_had_agent, has_exited;
    bool is_still;  /* it has exited, and its clock has stopped */
    bool is_unseen; /* no agent speaks for its program */
    bool is_found;  /* sp-rec came upon it before it spoke */
    bool has_no_timers, has_had_threads, has_ended_threads;
    bool is_explained; /* its samples have been held against its CPU time, or need not be */

    struct {
        char *path; /* of a program whose agent has not spoken yet, or NULL */
        enum sp_obstacle obstacle;
        uint64_t since_ns;
    } expected;

    struct sp_map mapped;       /* hashes of the lines that the last MAP records came from */
    struct sp_buffer last_maps; /* the latest list that is not from the future */
    uint64_t last_maps_ns, applied_maps_ns; /* lists are told apart by their times */
    struct sp_map resizing; /* the address of each block inside realloc, to the thread */
};

struct sp_translator {
    struct sp_agent_options options;
    struct sp_inbox inbox;
    size_t translated; /* messages at the front of the inbox that `records` borrow from */
    SP_VECTOR(struct sp_record) records;
    struct sp_arena texts;
    uint64_t now_ns; /* the time of the next record */

    struct sp_map processes; /* pid to sp_seen_process */
    struct sp_map notes;     /* hashes of those given */
    struct sp_map outer_ids; /* a namespace and an ID in it, to sp-rec's ID */
    uint64_t ended_cpu_time_ns, polled_ns, next_search_ns;
    uint64_t earlier_cpu_time_ns; /* what a process had used before the recording */
    uint64_t strays_ns;           /* the CPU time of ended processes whose parents are not known */
    uint64_t lost_ns;             /* when samples were last found to be lost */
    uint64_t losses[SP_LOSS_COUNT];
    uint64_t message_counts[SP_MESSAGE_KIND_COUNT];

    bool is_paused, was_paused; /* now, and at the start of the round */
    uint64_t paused_ns;
    uint64_t resumed_ns;               /* the last time before this round */
    SP_VECTOR(uint64_t) pause_changes; /* their times, in this round */
};

/* translator.c */

/* Forgets the last round's records, and the messages that they came from. */
SP_MUST_CHECK struct sp_error *sp_translator_begin_round(struct sp_translator *translator);
/* Appends the records of all messages from before `before_ns`. */
SP_MUST_CHECK struct sp_error *sp_translate(struct sp_translator *translator, uint64_t before_ns);
void sp_translator_free(struct sp_translator *translator);

/* Appends a record at the present time, for the caller to complete. NULL without memory. */
SP_MUST_CHECK struct sp_record *sp_translator_add(struct sp_translator *translator,
                                                  enum sp_record_type type, uint32_t pid,
                                                  uint32_t tid);

/* The bytes that a sampled block stands for: its size over its chance of being sampled. */
uint64_t sp_heap_weight(uint64_t size, uint64_t interval);

/* tasks.c */

/* Each adds what is not known yet. NULL without memory. */
struct sp_seen_process *sp_seen_process(struct sp_translator *translator, uint32_t pid);
struct sp_seen_thread *sp_seen_thread(const struct sp_translator *translator,
                                      struct sp_seen_process *process, uint32_t tid);
void sp_seen_process_destroy(struct sp_seen_process *process);

SP_MUST_CHECK struct sp_error *sp_translate_task(struct sp_translator *translator,
                                                 struct sp_seen_process *process,
                                                 struct sp_task_message *task);
SP_MUST_CHECK struct sp_error *sp_translate_thread_name(struct sp_translator *translator,
                                                        struct sp_seen_process *process,
                                                        uint32_t tid, char *name);
SP_MUST_CHECK struct sp_error *sp_translate_child(struct sp_translator *translator,
                                                  const struct sp_child_message *message);
SP_MUST_CHECK struct sp_error *sp_translate_found_child(struct sp_translator *translator,
                                                        const struct sp_seen_process *parent,
                                                        const struct sp_value_message *message);
/* Makes it a new process, if an earlier one had its pid. */
SP_MUST_CHECK struct sp_error *sp_renew_process(struct sp_translator *translator,
                                                struct sp_seen_process *process);
/* Gives the records that the program's agent would have, so that its CPU time has a place. */
SP_MUST_CHECK struct sp_error *sp_begin_unseen_program(struct sp_translator *translator,
                                                       struct sp_seen_process *process,
                                                       const char *path);
SP_MUST_CHECK struct sp_error *sp_add_unseen_thread(struct sp_translator *translator,
                                                    struct sp_seen_process *process, uint32_t tid,
                                                    struct sp_seen_thread **thread);
/* Gives it the CPU time that no record has yet, and ends all its threads. */
SP_MUST_CHECK struct sp_error *sp_end_process(struct sp_translator *translator,
                                              struct sp_seen_process *process);

/* time.c */

/* The most CPU time that a sample stands for. */
uint64_t sp_fair_weight(const struct sp_agent_options *options);
SP_MUST_CHECK struct sp_error *sp_weigh_sample(struct sp_translator *translator,
                                               struct sp_seen_process *process,
                                               struct sp_seen_thread *thread,
                                               const struct sp_sample_message *sample,
                                               uint64_t *weight);
/* No sample will stand for the thread's time up to `clock_ns`. */
SP_MUST_CHECK struct sp_error *sp_settle_thread(struct sp_translator *translator,
                                                struct sp_seen_process *process,
                                                struct sp_seen_thread *thread, uint64_t clock_ns);
/* Nothing more will be heard of it. */
SP_MUST_CHECK struct sp_error *sp_close_thread(struct sp_translator *translator,
                                               struct sp_seen_process *process,
                                               struct sp_seen_thread *thread);
/* Gives what the process's clock has beyond those of its threads to `tid`, which may be 0. */
SP_MUST_CHECK struct sp_error *sp_settle_process(struct sp_translator *translator,
                                                 struct sp_seen_process *process, uint32_t tid,
                                                 uint64_t clock_ns, enum sp_unsampled_cause cause);
/* For the kinds from SP_MESSAGE_NO_TIMER to SP_MESSAGE_PROCESS_READING, and the two that
 * give the time so far. */
SP_MUST_CHECK struct sp_error *sp_translate_clock(struct sp_translator *translator,
                                                  struct sp_seen_process *process,
                                                  const struct sp_value_message *message);

/* readings.c */

/* Live. Adds readings to the inbox, for each process that has used CPU time without a word. With
 * `last` it reads all of them, in time for this round. */
SP_MUST_CHECK struct sp_error *sp_read_silent_threads(struct sp_translator *translator,
                                                      uint64_t before_ns, bool last);

/* Live. Adds a message for each child that is at work and has not spoken, as that of a vfork, of a
 * raw clone or of a static program. */
SP_MUST_CHECK struct sp_error *sp_find_silent_children(struct sp_translator *translator,
                                                       uint64_t before_ns);
/* Live. False if the process is no more. */
bool sp_read_process_clock(uint32_t pid, uint64_t *clock_ns);

/* watch.c: programs that go unseen, and processes that end without a word. */

SP_MUST_CHECK struct sp_error *sp_expect_program(struct sp_translator *translator, uint32_t pid,
                                                 uint32_t caller_pid, const char *path,
                                                 enum sp_obstacle obstacle, uint64_t begin_ns);
SP_MUST_CHECK struct sp_error *sp_meet_program(struct sp_translator *translator,
                                               struct sp_seen_process *process);
/* `total_ns` is what its parent was told: its CPU time with that of the children that it reaped. */
SP_MUST_CHECK struct sp_error *sp_reap_process(struct sp_translator *translator, uint32_t pid,
                                               uint64_t total_ns);
/* Warns if few of the program's samples came, by the time the process had used `cpu_time_ns`. */
SP_MUST_CHECK struct sp_error *sp_check_coverage(struct sp_translator *translator,
                                                 struct sp_seen_process *process,
                                                 uint64_t cpu_time_ns);
/* Live. Reads the CPU clocks, and so finds who has gone. Comes before the round's drain. */
void sp_poll_processes(struct sp_translator *translator, uint64_t before_ns, bool last);
SP_MUST_CHECK struct sp_error *sp_review_processes(struct sp_translator *translator, bool last);

/* maps.c */

/* Live. Adds a MAPS message for each process that has samples in the inbox. */
SP_MUST_CHECK struct sp_error *sp_read_sampled_maps(struct sp_translator *translator);
/* Gives MAP records for those lines of /proc/PID/maps that are new. */
SP_MUST_CHECK struct sp_error *sp_apply_maps(struct sp_translator *translator,
                                             struct sp_seen_process *process, const char *text,
                                             uint64_t time_ns);

/* marks.c */

SP_MUST_CHECK struct sp_error *sp_translate_mark(struct sp_translator *translator,
                                                 struct sp_seen_process *process,
                                                 const struct sp_value_message *mark);
/* Gives the GAP of a pause that lasts until now. */
SP_MUST_CHECK struct sp_error *sp_report_pause(struct sp_translator *translator);
/* For a time in the current round. */
bool sp_is_paused_at(const struct sp_translator *translator, uint64_t time_ns);
/* For such a time outside a pause: when the last one ended, or 0. */
uint64_t sp_resumed_before(const struct sp_translator *translator, uint64_t time_ns);

/* notes.c */

/* A warning, given once for each kind and subject. */
SP_MUST_CHECK struct sp_error *sp_warn(struct sp_translator *translator, const char *kind,
                                       const char *subject, const char *advice);
/* The same for a `problem` that perf events do not have. It adds how to get them. */
SP_MUST_CHECK struct sp_error *sp_warn_with_perf(struct sp_translator *translator, const char *kind,
                                                 const char *subject, const char *problem);
/* `process` may be NULL. */
SP_MUST_CHECK struct sp_error *sp_report_obstacle(struct sp_translator *translator,
                                                  struct sp_seen_process *process,
                                                  uint64_t obstacle, const char *program);
/* `totals` are the channel's counts, and `since_ns` is when they were last read. */
SP_MUST_CHECK struct sp_error *sp_report_losses(struct sp_translator *translator,
                                                const uint64_t *totals, uint64_t since_ns);
/* At the end: says which of the things asked for never came. */
SP_MUST_CHECK struct sp_error *sp_report_silence(struct sp_translator *translator);

/* namespaces.c */

SP_DEFINE_AUTO(DIR, closedir)

/* Live. /proc/PID/task, or NULL. */
DIR *sp_open_threads(uint32_t pid);
/* The next entry whose name is a number, or 0. `directory` may be NULL. */
uint32_t sp_next_task_id(DIR *directory);

/* Live. Gives sp-rec's IDs to the messages from other pid namespaces, or drops them. */
SP_MUST_CHECK struct sp_error *sp_convert_ids(struct sp_translator *translator);
