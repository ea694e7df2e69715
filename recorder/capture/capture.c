#include "recorder/capture/capture.h"

#include "formats/base/clock.h"
#include "recorder/capture/jit_watch.h"
#include "recorder/capture/kernel_names.h"
#include "recorder/capture/unsaved_code.h"
#include "recorder/capture/vdso.h"

#define SHORTEST_INTERVAL_NS (4 * SP_NS_PER_MS)
#define POLL_INTERVAL_NS (200 * SP_NS_PER_MS)
#define FEW_BYTES (512 << 10)

/* Segments count from 1. */
struct watched_process {
    uint32_t pid;
    uint64_t start_ns;
    uint32_t seen_in_segment, sampled_in_segment;
    struct sp_unsaved_code unsaved;
    struct sp_jit_watch jit;
};

struct sp_capture {
    struct sp_capture_options options;
    struct sp_sink *sink;
    struct sp_outbox outbox;
    struct sp_worker namer; /* apart from the binaries' worker, so that neither delays the other */
    struct sp_binary_set *binaries;
    struct sp_kernel_namer kernel_names;
    struct sp_vdso vdso;
    struct sp_map processes; /* by pid */
    uint32_t segment, vdso_in_segment;
    uint64_t polled_ns, wanted_file_mapped_ns;
};

struct sp_error *sp_capture_create(const struct sp_capture_options *options, struct sp_sink *sink,
                                   struct sp_capture **capture)
{
    SP_AUTO(sp_capture_destroy) struct sp_capture *new = calloc(1, sizeof *new);
    SP_TRY_ALLOC(new);
    new->options = *options;
    new->outbox = SP_EMPTY_OUTBOX;
    new->namer.outbox = &new->outbox;
    new->sink = sink;
    sp_kernel_namer_init(&new->kernel_names, options, &new->namer, sink);
    new->segment = 1;
    sp_vdso_find(&new->vdso);
    SP_TRY(sp_binary_set_create(options, &new->outbox, &new->binaries));
    *capture = SP_TAKE(new);
    return NULL;
}

void sp_capture_destroy(struct sp_capture *capture)
{
    if (!capture)
        return;
    sp_outbox_close(&capture->outbox);
    SP_MAP_FOR_EACH (entry, &capture->processes) {
        struct watched_process *watched = entry->pointer;
        sp_error_destroy(sp_jit_watch_finish(&watched->jit, 0, 0, &capture->namer));
        free(watched);
    }
    sp_worker_stop(&capture->namer);
    sp_map_free(&capture->processes);
    sp_binary_set_destroy(capture->binaries);
    sp_kernel_namer_free(&capture->kernel_names);
    sp_outbox_free(&capture->outbox);
    free(capture);
}

struct sp_error *sp_capture_identify(struct sp_capture *capture, struct sp_record *map)
{
    const char *path = map->map.path;
    if (strcmp(path, "[vdso]") == 0)
        sp_vdso_identify(&capture->vdso, &map->map);
    else if (path[0] == '/' && path[1] != '/')
        return sp_binary_set_identify(capture->binaries, map);
    return NULL;
}

static struct sp_error *forget(struct sp_capture *capture, struct watched_process *watched,
                               uint64_t ended_ns)
{
    bool sampled = watched->sampled_in_segment == capture->segment;
    struct sp_error *error = sp_jit_watch_finish(&watched->jit, capture->segment,
                                                 sampled ? ended_ns : 0, &capture->namer);
    sp_map_remove(&capture->processes, watched->pid);
    free(watched);
    return error;
}

/* NULL without memory. */
static struct watched_process *watch(struct sp_capture *capture,
                                     const struct sp_tracked_process *process)
{
    SP_AUTO_FREE struct watched_process *new = malloc(sizeof *new);
    struct sp_map_entry *entry = new ? sp_map_insert(&capture->processes, process->pid) : NULL;
    if (!entry)
        return NULL;
    *new = (struct watched_process){
        .pid = process->pid, .start_ns = process->start_ns, .jit.scrub = capture->options.scrub};
    return entry->pointer = SP_TAKE(new);
}

/* A forked child has mappings for which no record came. */
static struct sp_error *observe_first_sample(struct sp_capture *capture,
                                             struct watched_process *watched, uint32_t task,
                                             const struct sp_tracked_process *process)
{
    watched->sampled_in_segment = capture->segment;
    watched->unsaved.up_to_date = false;
    SP_FOR_EACH (mapping, &process->mappings.ranges) {
        const struct sp_tracked_file *file = mapping->value;
        struct sp_map_record map = {.start = mapping->start,
                                    .size = mapping->end - mapping->start,
                                    .path = file->path,
                                    .file = file->identity};
        SP_TRY(sp_jit_watch_mapping(&watched->jit, process, task, &map));
    }
    if (capture->vdso_in_segment == capture->segment)
        return NULL;
    capture->vdso_in_segment = capture->segment;
    return sp_vdso_save(&capture->vdso, &capture->outbox);
}

static struct sp_error *observe_sample(struct sp_capture *capture, struct watched_process *watched,
                                       const struct sp_record *record,
                                       const struct sp_tracked_process *process)
{
    if (watched->sampled_in_segment != capture->segment)
        SP_TRY(observe_first_sample(capture, watched, record->tid, process));
    return sp_unsaved_code_visit(&watched->unsaved, capture->binaries, record, process);
}

static struct sp_error *observe_map(struct sp_capture *capture, struct watched_process *watched,
                                    const struct sp_record *record,
                                    const struct sp_tracked_process *process)
{
    uint32_t task = record->tid ? record->tid : record->pid;
    if (record->map.file.size) {
        SP_TRY(sp_binary_set_keep(capture->binaries, task, &record->map));
        if (sp_binary_set_wants(capture->binaries, &record->map.file))
            capture->wanted_file_mapped_ns = record->time_ns;
        watched->unsaved.up_to_date = false;
    }
    return sp_jit_watch_mapping(&watched->jit, process, task, &record->map);
}

struct sp_error *sp_capture_observe(struct sp_capture *capture, const struct sp_record *record,
                                    const struct sp_tracked_process *process)
{
    if (record->type == SP_RECORD_SAMPLE)
        SP_TRY(sp_kernel_namer_observe(&capture->kernel_names, &record->sample));
    if (!process)
        return NULL;
    struct watched_process *watched = sp_map_pointer(&capture->processes, process->pid);
    if (SP_UNLIKELY(!watched || watched->start_ns != process->start_ns)) {
        if (watched)
            SP_TRY(forget(capture, watched, process->start_ns));
        SP_TRY_ALLOC(watched = watch(capture, process));
    }
    watched->seen_in_segment = capture->segment;
    switch (record->type) {
    case SP_RECORD_SAMPLE:
        return observe_sample(capture, watched, record, process);
    case SP_RECORD_MAP:
        return observe_map(capture, watched, record, process);
    case SP_RECORD_FORK:
    case SP_RECORD_EXEC:
        if (process->start_ns == record->time_ns)
            watched->jit.started_ns = record->time_ns;
        return NULL;
    case SP_RECORD_EXIT:
        if (process->threads.count > (sp_map_find(&process->threads, record->tid) ? 1U : 0U))
            return NULL;
        return forget(capture, watched, record->time_ns);
    default:
        return NULL;
    }
}

/* The intervals double, so a file that no sample leads into costs only a few rounds. */
uint64_t sp_capture_due_ns(const struct sp_capture *capture, uint64_t now_ns)
{
    uint64_t waited_ns = now_ns - SP_MIN(now_ns, capture->wanted_file_mapped_ns);
    return now_ns + SP_MAX(capture->outbox.bytes > FEW_BYTES ? 0 : waited_ns, SHORTEST_INTERVAL_NS);
}

static struct sp_error *poll_jit_files(struct sp_capture *capture)
{
    SP_MAP_FOR_EACH (entry, &capture->processes) {
        const struct watched_process *watched = entry->pointer;
        if (watched->sampled_in_segment == capture->segment)
            SP_TRY(sp_jit_watch_poll(&watched->jit, capture->segment, &capture->namer));
    }
    return NULL;
}

struct sp_error *sp_capture_end_round(struct sp_capture *capture)
{
    return sp_kernel_namer_poll(&capture->kernel_names);
}

struct sp_error *sp_capture_collect(struct sp_capture *capture, size_t most_bytes)
{
    uint64_t now = sp_clock_ns(CLOCK_MONOTONIC);
    if (now - capture->polled_ns >= POLL_INTERVAL_NS && sp_worker_is_idle(&capture->namer)) {
        capture->polled_ns = now;
        SP_TRY(poll_jit_files(capture));
    }
    return sp_outbox_deliver(&capture->outbox, most_bytes, false, capture->sink);
}

/* Live processes are restated in each segment, so the EXIT of the others was lost. */
static struct sp_error *forget_unseen(struct sp_capture *capture)
{
    SP_AUTO_VECTOR SP_VECTOR(struct watched_process *) unseen = {0};
    SP_MAP_FOR_EACH (entry, &capture->processes) {
        struct watched_process *watched = entry->pointer;
        if (watched->seen_in_segment != capture->segment)
            SP_TRY(sp_vector_push(&unseen, watched));
    }
    SP_FOR_EACH (watched, &unseen)
        SP_TRY(forget(capture, *watched, 0));
    return NULL;
}

struct sp_error *sp_capture_prepare_end(struct sp_capture *capture, bool *ready)
{
    SP_TRY(sp_binary_set_rescue(capture->binaries));
    *ready =
        !sp_binary_set_are_being_saved(capture->binaries) && capture->outbox.bytes <= FEW_BYTES;
    return NULL;
}

struct sp_error *sp_capture_end_segment(struct sp_capture *capture, bool last)
{
    SP_TRY(poll_jit_files(capture));
    if (!last)
        SP_TRY(forget_unseen(capture));
    SP_TRY(sp_binary_set_end_segment(capture->binaries));
    capture->segment++;
    /* A table that was being read may prove to lack an address, and be read once more. */
    do {
        SP_TRY(sp_outbox_deliver(&capture->outbox, SIZE_MAX, true, capture->sink));
        SP_TRY(sp_kernel_namer_poll(&capture->kernel_names));
    } while (sp_kernel_namer_is_waiting(&capture->kernel_names));
    sp_kernel_namer_end_segment(&capture->kernel_names);
    return NULL;
}
