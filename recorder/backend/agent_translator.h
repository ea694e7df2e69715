/* Turns the agents' messages into records. The messages are not trusted. Only the functions marked
 * "live" look at the system, so the rest can be run on made-up messages. */
#pragma once

#include "formats/base/map.h"
#include "formats/channel/reader.h"
#include "recorder/backend/agent.h"

struct sp_seen_thread {
    char name[SP_THREAD_NAME_SIZE];
    /* The names of regions begun during a pause, each with its NUL. They begin when it ends. */
    struct sp_buffer paused_regions;
    struct sp_buffer last_sample; /* a copy of its latest CPU_SAMPLE */
    uint64_t last_sample_maps;    /* the process's map_count at that time */
};

/* One pid, through all its programs. */
struct sp_seen_process {
    uint32_t pid;
    struct sp_map threads; /* tid to sp_seen_thread; empty while no agent runs in it */
    char name[SP_THREAD_NAME_SIZE];
    uint64_t program_ns; /* when an agent last started in it */
    uint64_t gone_ns;    /* when it was found to be no more */
    uint64_t cpu_time_ns;
    uint64_t loaded_cpu_time_ns, sampled_ns; /* before and since its agent started */
    uint64_t map_count;                      /* of the MAP records given */
    bool has_had_agent, has_exited;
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
    uint64_t ended_cpu_time_ns, polled_ns;
    uint64_t losses[SP_LOSS_COUNT];
    uint64_t message_counts[SP_MESSAGE_KIND_COUNT];

    bool is_paused, was_paused; /* now, and at the start of the round */
    uint64_t paused_ns;
    SP_VECTOR(uint64_t) pause_changes; /* their times, in this round */
};

/* agent_translator.c */

/* Forgets the last round's records, and the messages that they came from. */
SP_MUST_CHECK struct sp_error *sp_translator_begin_round(struct sp_translator *translator);
/* Appends the records of all messages from before `before_ns`. */
SP_MUST_CHECK struct sp_error *sp_translate(struct sp_translator *translator, uint64_t before_ns);
void sp_translator_free(struct sp_translator *translator);

/* Appends a record at the present time, for the caller to complete. NULL without memory. */
SP_MUST_CHECK struct sp_record *sp_translator_add(struct sp_translator *translator,
                                                  enum sp_record_type type, uint32_t pid,
                                                  uint32_t tid);

/* A thread has ended with `periods` that no tick noticed. They go to its last stack. */
SP_MUST_CHECK struct sp_error *sp_translate_overrun(struct sp_translator *translator,
                                                    struct sp_seen_process *process, uint32_t tid,
                                                    uint64_t periods);

/* The bytes that a sampled block stands for: its size over its chance of being sampled. */
uint64_t sp_heap_weight(uint64_t size, uint64_t interval);

/* agent_tasks.c */

/* Each adds what is not known yet. NULL without memory. */
struct sp_seen_process *sp_seen_process(struct sp_translator *translator, uint32_t pid);
struct sp_seen_thread *sp_seen_thread(struct sp_seen_process *process, uint32_t tid);
void sp_seen_process_destroy(struct sp_seen_process *process);

SP_MUST_CHECK struct sp_error *sp_translate_task(struct sp_translator *translator,
                                                 struct sp_seen_process *process,
                                                 struct sp_task_message *task);
SP_MUST_CHECK struct sp_error *sp_translate_thread_name(struct sp_translator *translator,
                                                        struct sp_seen_process *process,
                                                        uint32_t tid, char *name);
/* Ends all its threads. */
SP_MUST_CHECK struct sp_error *sp_end_program(struct sp_translator *translator,
                                              struct sp_seen_process *process);

/* agent_watch.c: programs that go unseen, and processes that end without a word. */

SP_MUST_CHECK struct sp_error *sp_expect_program(struct sp_translator *translator, uint32_t pid,
                                                 const char *path, enum sp_obstacle obstacle,
                                                 uint64_t begin_ns);
SP_MUST_CHECK struct sp_error *sp_meet_program(struct sp_translator *translator,
                                               struct sp_seen_process *process);
/* Warns if few of the program's samples came, by the time the process had used `cpu_time_ns`. */
SP_MUST_CHECK struct sp_error *sp_check_coverage(struct sp_translator *translator,
                                                 struct sp_seen_process *process,
                                                 uint64_t cpu_time_ns);
/* Live. Reads the CPU clocks, and so finds who has gone. Comes before the round's drain. */
void sp_poll_processes(struct sp_translator *translator, uint64_t before_ns, bool last);
SP_MUST_CHECK struct sp_error *sp_review_processes(struct sp_translator *translator, bool last);

/* agent_maps.c */

/* Live. Adds a MAPS message for each process that has samples in the inbox. */
SP_MUST_CHECK struct sp_error *sp_read_sampled_maps(struct sp_translator *translator);
/* Gives MAP records for those lines of /proc/PID/maps that are new. */
SP_MUST_CHECK struct sp_error *sp_apply_maps(struct sp_translator *translator,
                                             struct sp_seen_process *process, const char *text,
                                             uint64_t time_ns);

/* agent_marks.c */

SP_MUST_CHECK struct sp_error *sp_translate_mark(struct sp_translator *translator,
                                                 struct sp_seen_process *process,
                                                 const struct sp_value_message *mark);
/* Gives the GAP of a pause that lasts until now. */
SP_MUST_CHECK struct sp_error *sp_report_pause(struct sp_translator *translator);
/* For a time in the current round. */
bool sp_is_paused_at(const struct sp_translator *translator, uint64_t time_ns);

/* agent_notes.c */

/* A warning, given once for each kind and subject. */
SP_MUST_CHECK struct sp_error *sp_warn(struct sp_translator *translator, const char *kind,
                                       const char *subject, const char *advice);
/* `process` may be NULL. */
SP_MUST_CHECK struct sp_error *sp_report_obstacle(struct sp_translator *translator,
                                                  struct sp_seen_process *process,
                                                  uint64_t obstacle, const char *program);
/* `totals` are the channel's counts, and `since_ns` is when they were last read. */
SP_MUST_CHECK struct sp_error *sp_report_losses(struct sp_translator *translator,
                                                const uint64_t *totals, uint64_t since_ns);
/* At the end: says which of the things asked for never came. */
SP_MUST_CHECK struct sp_error *sp_report_silence(struct sp_translator *translator);

/* agent_namespaces.c */

/* Live. Gives sp-rec's IDs to the messages from other pid namespaces, or drops them. */
SP_MUST_CHECK struct sp_error *sp_convert_ids(struct sp_translator *translator);
