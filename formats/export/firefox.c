/* The Firefox Profiler's processed format, which unlike its Gecko format has weights. The profiler
 * upgrades every older version; in this one each thread has its own tables, so threads can be
 * written one at a time. */
#include "formats/base/clock.h"
#include "formats/base/map.h"
#include "formats/export/exporter.h"
#include "formats/export/firefox_thread.h"
#include "formats/export/json_writer.h"

enum {
    PROCESSED_VERSION = 49,
    GECKO_VERSION = 24,
};

struct firefox {
    const struct sp_profile *profile;
    struct sp_output *output;
    struct sp_firefox_thread *thread;
    uint32_t thread_id;
    SP_VECTOR(const struct sp_profile_region *) regions; /* the selected ones, by thread */
    SP_VECTOR(struct sp_profile_sample) waits;           /* by thread */
    size_t next_region, next_wait;
    struct sp_map seen_tids;
};

static void free_firefox(struct firefox *firefox)
{
    sp_firefox_thread_destroy(firefox->thread);
    sp_vector_free(&firefox->regions);
    sp_vector_free(&firefox->waits);
    sp_map_free(&firefox->seen_tids);
}

static void put_categories(struct sp_buffer *out)
{
    static const char *const categories[][2] = {[SP_FIREFOX_OTHER] = {"Other", "grey"},
                                                [SP_FIREFOX_USER] = {"User", "yellow"},
                                                [SP_FIREFOX_KERNEL] = {"Kernel", "orange"},
                                                [SP_FIREFOX_JIT] = {"JIT", "green"}};
    sp_buffer_text(out, ",\"categories\":[");
    for (size_t i = 0; i < SP_COUNT_OF(categories); i++) {
        sp_buffer_text(out, i ? ",{" : "{");
        sp_append_json(out, "{ss ss s[s]}", "name", categories[i][0], "color", categories[i][1],
                       "subcategories", "Other");
        sp_buffer_byte(out, '}');
    }
    sp_buffer_byte(out, ']');
}

static void put_entry(struct sp_buffer *out, const char *label, const char *value)
{
    if (!value || !*value)
        return;
    sp_buffer_text(out, ",{");
    sp_append_json(out, "{ss ss ss}", "label", label, "format", "string", "value", value);
    sp_buffer_byte(out, '}');
}

static void put_notes(const struct sp_profile *profile, struct sp_buffer *out)
{
    sp_buffer_text(out, ",\"extra\":[{\"label\":\"Recording\",\"entries\":[{\"label\":\"Profiler\","
                        "\"format\":\"string\",\"value\":\"spoolprof " SP_VERSION "\"}");
    put_entry(out, "Event", profile->event->name);
    put_entry(out, "Host", profile->run->host);
    put_entry(out, "Filters", profile->filters);
    SP_FOR_EACH (label, &profile->labels)
        put_entry(out, label->key, label->value);
    SP_FOR_EACH (diagnostic, &profile->diagnostics)
        put_entry(out, diagnostic->severity, diagnostic->advice);
    sp_buffer_text(out, "]}]");
}

static void put_marker_schema(struct sp_buffer *out)
{
    sp_buffer_text(
        out,
        ",\"markerSchema\":[{\"name\":\"Wait\",\"display\":[\"marker-chart\",\"marker-table\"],"
        "\"tableLabel\":\"{marker.data.waker}\",\"data\":["
        "{\"key\":\"object\",\"label\":\"Object\",\"format\":\"string\",\"searchable\":true},"
        "{\"key\":\"waker\",\"label\":\"Woken by\",\"format\":\"string\",\"searchable\":true},"
        "{\"key\":\"cpuDelay\",\"label\":\"Then waited for a CPU\",\"format\":\"duration\"}]}]");
}

static void put_meta(const struct sp_profile *profile, struct sp_buffer *out)
{
    const struct sp_profile_event *event = profile->event;
    int64_t interval_ns = SP_NS_PER_MS;
    if (event->unit == SP_PROFILE_NANOSECONDS && !event->is_wait && event->recorded.samples)
        interval_ns = SP_MAX(1, event->recorded.weight / event->recorded.samples);
    sp_buffer_text(out, "{\"meta\":{");
    sp_append_json(out, "{si si ss si si sb sb sb sb s[]}", "version", GECKO_VERSION,
                   "preprocessedProfileVersion", PROCESSED_VERSION, "product",
                   profile->run->command ?: "spoolprof", "processType", 0, "stackwalk", 1,
                   "symbolicated", true, "usesOnlyOneStackType", true,
                   "doesNotUseFrameImplementation", true, "sourceCodeIsNotOnSearchfox", true,
                   "pausedRanges");
    put_marker_schema(out);
    sp_buffer_byte(out, ',');
    sp_append_json(out, "{s{ss ss ss}}", "sampleUnits", "time", "ms", "eventDelay", "ms",
                   "threadCPUDelta", "ns");
    sp_buffer_text(out, ",\"interval\":");
    sp_append_milliseconds(out, interval_ns);
    sp_buffer_text(out, ",\"startTime\":");
    sp_append_milliseconds(out, SP_MAX(0, sp_profile_start_ns(profile->run)));
    put_categories(out);
    put_notes(profile, out);
    sp_buffer_byte(out, '}');
}

/* A library's index is its module's id less 1. */
static struct sp_error *put_libraries(const struct sp_profile *profile, struct sp_output *output)
{
    sp_buffer_text(&output->buffer, ",\n\"libs\":[");
    for (size_t id = 1; id < profile->modules.count; id++) {
        const struct sp_profile_module *module = &profile->modules.items[id];
        const char *name = module->name ?: "", *path = module->path ?: name;
        sp_buffer_text(&output->buffer, id > 1 ? ",\n{" : "\n{");
        sp_append_json(&output->buffer, "{ss ss ss ss ss ss? ss}", "name", name, "debugName", name,
                       "path", path, "debugPath", path, "breakpadId", "", "codeId",
                       module->build_id, "arch", profile->run->arch ?: "");
        sp_buffer_byte(&output->buffer, '}');
        SP_TRY(sp_output_drain(output));
    }
    sp_buffer_byte(&output->buffer, ']');
    return NULL;
}

static struct sp_error *add_markers(struct firefox *firefox)
{
    for (; firefox->next_region < firefox->regions.count; firefox->next_region++) {
        const struct sp_profile_region *region = firefox->regions.items[firefox->next_region];
        if (region->thread_id > firefox->thread_id)
            break;
        if (region->thread_id == firefox->thread_id)
            SP_TRY(sp_firefox_thread_mark(firefox->thread, region->name, region->start_ns,
                                          region->end_ns));
    }
    for (; firefox->next_wait < firefox->waits.count; firefox->next_wait++) {
        const struct sp_profile_sample *wait = &firefox->waits.items[firefox->next_wait];
        if (wait->thread_id != firefox->thread_id)
            break;
        SP_TRY(sp_firefox_thread_mark_wait(firefox->thread, wait));
    }
    return NULL;
}

static struct sp_error *finish_thread(struct firefox *firefox)
{
    SP_TRY(add_markers(firefox));
    const struct sp_profile *profile = firefox->profile;
    const struct sp_profile_thread *thread = &profile->threads.items[firefox->thread_id];
    uint32_t run_id = sp_profile_process_of(profile, thread->id)->run_id;
    SP_FOR_EACH (gap, &profile->gaps) {
        if (gap->run_id == run_id && gap->start_ns < thread->end_ns &&
            gap->end_ns >= thread->start_ns)
            SP_TRY(
                sp_firefox_thread_mark(firefox->thread, gap->reason, gap->start_ns, gap->end_ns));
    }
    sp_buffer_text(&firefox->output->buffer, firefox->seen_tids.count ? ",\n" : "\n");
    struct sp_map_entry *uses = sp_map_insert(&firefox->seen_tids, (uint64_t)thread->tid);
    SP_TRY_ALLOC(uses);
    SP_TRY(sp_firefox_thread_write(firefox->thread, uses->value++, firefox->output));
    sp_firefox_thread_destroy(SP_TAKE(firefox->thread));
    return NULL;
}

/* A thread that only waited gets a track too. */
static struct sp_error *put_waiting_threads_before(struct firefox *firefox, uint32_t thread_id)
{
    while (firefox->next_wait < firefox->waits.count &&
           firefox->waits.items[firefox->next_wait].thread_id < thread_id) {
        firefox->thread_id = firefox->waits.items[firefox->next_wait].thread_id;
        SP_TRY(sp_firefox_thread_create(firefox->profile, firefox->thread_id, &firefox->thread));
        SP_TRY(finish_thread(firefox));
    }
    return NULL;
}

static struct sp_error *keep_wait(void *context, const struct sp_profile_sample *sample)
{
    struct firefox *firefox = context;
    if (!firefox->profile->events.items[sample->stored_event_id].is_off_cpu)
        return NULL;
    return sp_vector_push(&firefox->waits, *sample);
}

static struct sp_error *read_waits(struct firefox *firefox)
{
    const struct sp_profile *profile = firefox->profile;
    SP_FOR_EACH (event, &profile->events) {
        if (event->is_off_cpu && profile->event->unit == SP_PROFILE_NANOSECONDS)
            return profile->for_each_in_time(profile, true, keep_wait, firefox);
    }
    return NULL;
}

static struct sp_error *add_sample(void *context, const struct sp_profile_sample *sample)
{
    struct firefox *firefox = context;
    if (sample->thread_id != firefox->thread_id) {
        if (firefox->thread)
            SP_TRY(finish_thread(firefox));
        SP_TRY(put_waiting_threads_before(firefox, sample->thread_id));
        firefox->thread_id = sample->thread_id;
        SP_TRY(sp_firefox_thread_create(firefox->profile, sample->thread_id, &firefox->thread));
    }
    return sp_firefox_thread_add(firefox->thread, sample);
}

static int compare_regions(const void *first, const void *second)
{
    const struct sp_profile_region *const *a = first, *const *b = second;
    if ((*a)->thread_id != (*b)->thread_id)
        return SP_COMPARE((*a)->thread_id, (*b)->thread_id);
    return SP_COMPARE((*a)->id, (*b)->id);
}

struct sp_error *sp_export_firefox(const struct sp_profile *profile, struct sp_output *output)
{
    __attribute__((cleanup(free_firefox))) struct firefox firefox = {.profile = profile,
                                                                     .output = output};
    SP_FOR_EACH (region, &profile->regions) {
        if (region->selected)
            SP_TRY(sp_vector_push(&firefox.regions, region));
    }
    sp_vector_sort(&firefox.regions, compare_regions);
    SP_TRY(read_waits(&firefox));
    put_meta(profile, &output->buffer);
    SP_TRY(put_libraries(profile, output));
    sp_buffer_text(&output->buffer, ",\"pages\":[],\"counters\":[],\n\"threads\":[");
    SP_TRY(profile->for_each_sample(profile, SP_ORDER_BY_THREAD, add_sample, &firefox));
    /* The profiler refuses a profile without a thread. */
    if (!firefox.thread && !firefox.waits.count)
        SP_TRY(sp_firefox_thread_create(profile, 0, &firefox.thread));
    if (firefox.thread)
        SP_TRY(finish_thread(&firefox));
    SP_TRY(put_waiting_threads_before(&firefox, UINT32_MAX));
    sp_buffer_text(&output->buffer, "]}\n");
    return NULL;
}
