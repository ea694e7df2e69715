/* The parts of the perf.data source. One of perf's records may become several of ours, which wait
 * in the outbox. */
#pragma once

#include "analyze/source/perf_data/origin.h"
#include "analyze/source/source.h"
#include "formats/base/range_map.h"
#include "formats/perf_data/deferred.h"
#include "formats/perf_data/multiplexing.h"
#include "formats/perf_data/reader.h"

struct sp_perf_outgoing {
    struct sp_record record;
    int fd; /* a FILE record's content, which goes out in pieces; else -1 */
};

/* All the waits of one thread in one stack. */
struct sp_perf_wait_total {
    uint32_t pid, tid, event, depth;
    const uint64_t *chain;
    uint64_t weight;
    uint32_t previous; /* the thread's total before this, counting from 1; else 0 */
};

struct sp_perf_source {
    struct sp_source source;
    /* These two do not change, so the search for kernel names may read them. */
    struct sp_perf_file *file;
    struct sp_perf_origin origin;

    struct sp_perf_reader *reader;
    struct sp_perf_multiplexing multiplexing;
    struct sp_record record;
    uint64_t now_ns;
    bool has_sample, ended;

    SP_VECTOR(struct sp_perf_outgoing) outbox;
    size_t sent;
    struct sp_arena outgoing_text; /* freed when the outbox is empty */
    struct sp_buffer piece;

    const char *command;                        /* of the first exec, until it is sent */
    struct sp_map live_parents, live_processes; /* by pid, from what perf made up */
    struct sp_map started_ns, jit_files_sent;   /* by pid */
    struct sp_perf_build_ids late_build_ids;

    struct sp_map counters;       /* the last value of each that is read with another's samples */
    struct sp_map last_sample_ns; /* by CPU, or by thread where samples have none */
    struct sp_map throttled_ns;   /* by event ID */
    uint64_t latest_sample_ns, lost_in_gaps, lost_in_all, unknown_samples;

    struct sp_perf_deferred_chains deferred_chains;
    SP_VECTOR(struct sp_perf_wait_total) wait_totals;
    struct sp_map last_wait_total; /* by tid, until they are sent */
    struct sp_range_map ksymbols;  /* the offset is the alias; the value is the name, or NULL */
    uint32_t ksymbol_count;

    struct sp_perf_sample_block *block;       /* the latest, if samples are deferred */
    uint64_t chains[2 * SP_MAX_CHAIN_LENGTH]; /* the kernel's, then the user's */
    bool has_copied_chains;                   /* the last sample's are in `chains` */
    struct sp_arena text;
};

/* Each of these may add to the outbox. A record's strings must last until it is sent. */
SP_MUST_CHECK struct sp_error *sp_perf_send(struct sp_perf_source *self, struct sp_record record);
/* Takes over `fd`, also if it fails. */
SP_MUST_CHECK struct sp_error *sp_perf_send_file(struct sp_perf_source *self,
                                                 enum sp_file_role role, const char *name, int fd);
SP_MUST_CHECK struct sp_error *sp_perf_send_note(struct sp_perf_source *self,
                                                 struct sp_note_record note);
/* `*record` is NULL once the outbox is empty. */
SP_MUST_CHECK struct sp_error *sp_perf_take_outgoing(struct sp_perf_source *self,
                                                     const struct sp_record **record);
void sp_perf_clear_outbox(struct sp_perf_source *self);

/* Call it for every record that is yielded. A sample is added to the block. */
SP_MUST_CHECK struct sp_error *sp_perf_defer(struct sp_perf_source *self,
                                             const struct sp_record *record);

/* Moves the sample's chains to `chains`, where they are aligned and may be changed. */
void sp_perf_copy_chains(struct sp_perf_source *self, struct sp_sample_record *sample);

/* The event of perf record --off-cpu. */
bool sp_perf_event_is_off_cpu(const struct sp_perf_event *event);
/* Makes a wait of its sample in `record`. False for a total, which the functions below send. */
bool sp_perf_take_wait(struct sp_perf_source *self, const struct sp_perf_entry *entry);
SP_MUST_CHECK struct sp_error *sp_perf_read_wait_totals(struct sp_perf_source *self);
SP_MUST_CHECK struct sp_error *sp_perf_send_wait_totals(struct sp_perf_source *self, uint32_t tid);
SP_MUST_CHECK struct sp_error *sp_perf_send_other_wait_totals(struct sp_perf_source *self);

SP_MUST_CHECK struct sp_error *sp_perf_take_ksymbol(struct sp_perf_source *self,
                                                    struct sp_bytes bytes);
/* The sample's chains must be aligned. */
void sp_perf_move_to_ksymbols(struct sp_perf_source *self, struct sp_sample_record *sample);

/* RUN, the EVENTs, and NOTEs on their multiplexing. */
SP_MUST_CHECK struct sp_error *sp_perf_send_description(struct sp_perf_source *self);
/* False for an event that only carries mappings and tasks. */
bool sp_perf_event_is_counted(const struct sp_perf_event *event);

/* FORK, EXEC, THREAD_NAME, EXIT and MAP. perf `made_up` those of tasks that were already there. */
SP_MUST_CHECK struct sp_error *sp_perf_send_task(struct sp_perf_source *self,
                                                 struct sp_record record, bool made_up);
SP_MUST_CHECK struct sp_error *sp_perf_send_map(struct sp_perf_source *self,
                                                const struct sp_perf_entry *entry,
                                                struct sp_record record, bool made_up);
/* The perf map or jitdump that this mapping announces, if it is provably that process's. */
SP_MUST_CHECK struct sp_error *sp_perf_send_jit_files(struct sp_perf_source *self,
                                                      const struct sp_record *map);

SP_MUST_CHECK struct sp_error *sp_perf_find_kernel_symbols(const struct sp_perf_file *file,
                                                           const struct sp_perf_origin *origin,
                                                           struct sp_sink *sink);
