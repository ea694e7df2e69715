#include "formats/text_profile/counted_regions.h"

#include "formats/base/text.h"

#define LABELLED "Trigger: Client Request: " SP_MARK_LABEL_PREFIX

enum {
    TID_DIGITS = 8
};

struct counted_region {
    char *name;
    uint32_t tid;
    /* Its beginning is passed on with its first count, so one inside a pause is left out. */
    bool has_begun;
    bool is_shared;
};

struct marking_process {
    SP_VECTOR(struct counted_region) open; /* of all threads, oldest first */
    bool has_had_threads, is_past_limit;
};

static void destroy_process(struct marking_process *process)
{
    if (!process)
        return;
    SP_FOR_EACH (region, &process->open)
        free(region->name);
    sp_vector_free(&process->open);
    free(process);
}

void sp_counted_regions_free(struct sp_counted_regions *regions)
{
    SP_MAP_FOR_EACH (entry, &regions->by_pid)
        destroy_process(entry->pointer);
    sp_map_free(&regions->by_pid);
}

static uint32_t hex_value(const char *text, size_t digits)
{
    char copy[TID_DIGITS + 1] = "";
    return (uint32_t)strtoul(memcpy(copy, text, digits), NULL, 16);
}

struct sp_error *sp_part_ending_read(const char *description, struct sp_part_ending *ending)
{
    if (strcmp(description, "Trigger: Program termination") == 0)
        ending->is_exit = true;
    if (!sp_starts_with(description, LABELLED))
        return NULL;
    const char *label = description + strlen(LABELLED);
    size_t digits = strnlen(label, 2) == 2 ? strspn(label + 2, "0123456789abcdef") : 0;
    if (digits < TID_DIGITS || digits % 2 || label[2 + digits] ||
        (digits - TID_DIGITS) / 2 > SP_LONGEST_COUNTED_NAME)
        return sp_error_bad_data("'%.40s' is not the label of a region's mark", label);
    *ending = (struct sp_part_ending){
        .mark = label[0], .thread = label[1], .tid = hex_value(label + 2, TID_DIGITS)};
    char *name = ending->name;
    for (const char *hex = label + 2 + TID_DIGITS; *hex; hex += 2)
        *name++ = (char)hex_value(hex, 2);
    return NULL;
}

static struct sp_error *warn(struct sp_sink *sink, const char *kind, const char *subject,
                             const char *advice)
{
    const struct sp_record record = {.type = SP_RECORD_NOTE,
                                     .note = {SP_SEVERITY_WARNING, kind, subject, advice, 0}};
    return sink->take(sink, &record);
}

static struct sp_error *pass_mark(struct sp_sink *sink, enum sp_record_type type, uint32_t pid,
                                  uint32_t tid, const char *name)
{
    const struct sp_record record = {.type = type, .pid = pid, .tid = tid, .region.name = name};
    return sink->take(sink, &record);
}

/* For a part that no mark ends, and so no label tells of threads. */
static bool starts_thread(const struct sp_call_graph *graph)
{
    SP_FOR_EACH (context, &graph->contexts)
        if (sp_starts_with(context->function.name + strspn(context->function.name, "_"),
                           "pthread_create"))
            return true;
    return false;
}

struct sp_error *sp_counted_regions_place(struct sp_counted_regions *regions, uint32_t pid,
                                          const struct sp_part_ending *ending,
                                          struct sp_call_graph *graph, struct sp_sink *sink)
{
    graph->is_in_region = false;
    struct marking_process *process = sp_map_pointer(&regions->by_pid, pid);
    if (!process && !ending->mark)
        return NULL;
    if (!process) {
        struct sp_map_entry *entry = sp_map_insert(&regions->by_pid, pid);
        SP_TRY_ALLOC(entry);
        SP_TRY_ALLOC(entry->pointer = process = calloc(1, sizeof *process));
    }
    if (ending->mark ? ending->thread != SP_ONLY_THREAD : starts_thread(graph))
        process->has_had_threads = true;
    if (!graph->costs.count)
        return NULL;

    /* The cost of a call is that of one thread, so a root that has all of it has run alone. */
    graph->is_in_region = !process->has_had_threads ||
                          (ending->thread == SP_ROOTED_THREAD && sp_call_graph_has_one_root(graph));
    SP_FOR_EACH (region, &process->open) {
        if (!region->has_begun)
            SP_TRY(pass_mark(sink, SP_RECORD_REGION_BEGIN, pid, region->tid, region->name));
        region->has_begun = true;
        if (graph->is_in_region || region->is_shared)
            continue;
        region->is_shared = true;
        SP_TRY(warn(sink, "shared_region", region->name,
                    "Other threads may have run during this region, and Callgrind counts a "
                    "process's threads together, so its count is unknown. Mark it in the main "
                    "thread while the others wait, and record without --paused; or limit a "
                    "function instead."));
    }
    return NULL;
}

static struct sp_error *end_region(struct marking_process *process, uint32_t pid, uint32_t tid,
                                   struct sp_sink *sink)
{
    /* With none open, the end is passed on to be reported. */
    bool has_begun = true;
    for (size_t i = process->open.count; i--;) {
        struct counted_region *region = &process->open.items[i];
        if (region->tid != tid)
            continue;
        has_begun = region->has_begun;
        free(region->name);
        memmove(region, region + 1, (--process->open.count - i) * sizeof *region);
        break;
    }
    return has_begun ? pass_mark(sink, SP_RECORD_REGION_END, pid, tid, "") : NULL;
}

static struct sp_error *end_all(struct marking_process *process, uint32_t pid, struct sp_sink *sink)
{
    while (process->open.count) {
        const struct counted_region *region = &process->open.items[process->open.count - 1];
        if (region->has_begun && !process->is_past_limit)
            SP_TRY(warn(sink, "unbalanced_regions", region->name,
                        "This region was still open when its program ended, and ends there. Call "
                        "sp_region_end on every path."));
        SP_TRY(end_region(process, pid, region->tid, sink));
    }
    return NULL;
}

struct sp_error *sp_counted_regions_end_program(struct sp_counted_regions *regions, uint32_t pid,
                                                struct sp_sink *sink)
{
    struct marking_process *process = sp_map_pointer(&regions->by_pid, pid);
    if (!process)
        return NULL;
    SP_TRY(end_all(process, pid, sink));
    sp_map_remove(&regions->by_pid, pid);
    destroy_process(process);
    return NULL;
}

static struct sp_error *begin_region(struct marking_process *process,
                                     const struct sp_part_ending *ending)
{
    if (process->open.count == SP_MOST_COUNTED_MARKS)
        return sp_error_bad_data("more regions are open than the limit of %d",
                                 SP_MOST_COUNTED_MARKS);
    SP_TRY(sp_vector_push(&process->open, (struct counted_region){.tid = ending->tid}));
    SP_TRY_ALLOC(process->open.items[process->open.count - 1].name = strdup(ending->name));
    return NULL;
}

struct sp_error *sp_counted_regions_follow(struct sp_counted_regions *regions, uint32_t pid,
                                           const struct sp_part_ending *ending,
                                           struct sp_sink *sink)
{
    if (ending->is_exit)
        return sp_counted_regions_end_program(regions, pid, sink);
    struct marking_process *process = sp_map_pointer(&regions->by_pid, pid);
    if (!process || process->is_past_limit)
        return NULL;
    if (ending->mark == SP_COUNTED_BEGIN)
        return begin_region(process, ending);
    if (ending->mark == SP_COUNTED_END)
        return end_region(process, pid, ending->tid, sink);
    if (ending->mark != SP_COUNTED_PAST_LIMIT)
        return NULL;
    process->is_past_limit = true;
    SP_TRY(end_all(process, pid, sink));
    _Static_assert(SP_MOST_COUNTED_MARKS == 10000, "the advice has the number");
    return warn(sink, "too_many_regions", "",
                "A process began and ended regions more often than the limit of 10,000 times, so "
                "no region's count is known. The totals are whole. Mark larger pieces of work, or "
                "do fewer rounds.");
}
