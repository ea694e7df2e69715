/* The flame graph page: page/page.html, followed by the profile as page/profile.js reads it. Names
 * are plain JSON, so that anyone can see what a page would give away; numbers are compressed. */
#include "formats/export/html/html.h"

#include "formats/base/embed.h"
#include "formats/export/flame.h"
#include "formats/export/html/numbers.h"
#include "formats/export/html/run.h"
#include "formats/export/html/tables.h"
#include "formats/profile/redacted.h"

SP_EMBED(sp_page_html, SP_BINARY_DIR "/page.html");

struct html_page {
    const struct sp_html_side *sides[2];
    size_t side_count;
    bool by_total;
    const char *notes;
    struct sp_html_code *code; /* NULL for a page without listings */

    struct sp_html_tables *tables;
    const struct sp_profile *profile; /* of the side being written */
    struct sp_html_numbers samples;
    size_t sample_count;
    int64_t last_microsecond;
    SP_VECTOR(const struct sp_profile_event *) events; /* one of each name, the main one first */
    SP_VECTOR(uint32_t) event_numbers;                 /* by id, for the side being written */
    json_t *runs, *listings;
};

static void page_free(struct html_page *page)
{
    sp_html_tables_destroy(page->tables);
    sp_html_numbers_free(&page->samples);
    sp_vector_free(&page->events);
    sp_vector_free(&page->event_numbers);
    json_decref(page->runs);
    json_decref(page->listings);
}

static struct sp_error *number_event(struct html_page *page, const struct sp_profile_event *event)
{
    size_t number = 0;
    while (number < page->events.count &&
           strcmp(page->events.items[number]->name, event->name) != 0)
        number++;
    page->event_numbers.items[event->id] = number;
    if (number == page->events.count)
        SP_TRY(sp_vector_push(&page->events, event));
    return NULL;
}

/* A comparison needs an allocation's size to tell noise, and shows no wakers. A sample that is as
 * large as its weight has no noise. */
static struct sp_error *find_detail(struct html_page *page, const struct sp_profile_sample *sample,
                                    uint64_t *detail)
{
    if (page->side_count > 1) {
        const struct sp_profile_event *event = &page->profile->events.items[sample->event_id];
        bool is_exact = sp_event_is_exact(&page->profile->runs.items[event->run_id], event);
        *detail = SP_MAX(is_exact ? sample->weight : sample->size, 0);
    } else if (page->profile->events.items[sample->stored_event_id].is_off_cpu) {
        uint32_t waker = 0;
        SP_TRY(sp_html_number_waker(page->tables, sample, &waker));
        *detail = waker + 1;
    }
    return NULL;
}

static struct sp_error *write_sample(void *context, const struct sp_profile_sample *sample)
{
    struct html_page *page = context;
    uint32_t thread = 0, stack = 0;
    uint32_t run_id = page->profile->events.items[sample->event_id].run_id;
    SP_TRY(sp_html_number_thread(page->tables, run_id, sample->named_thread_id, &thread));
    SP_TRY(sp_html_number_stack(page->tables, sample->stack_id, sample->unwind, &stack));
    uint64_t detail = 0;
    SP_TRY(find_detail(page, sample, &detail));
    int64_t microsecond = SP_MAX(sample->time_ns, 0) / 1000;
    int64_t step = microsecond - page->last_microsecond;
    page->last_microsecond = microsecond;
    page->sample_count++;

    struct sp_buffer *numbers = &page->samples.waiting;
    /* Zigzag: the lowest bit is the sign. */
    sp_buffer_varint(numbers, step < 0 ? -2 * step - 1 : 2 * step);
    sp_buffer_varint(numbers, page->event_numbers.items[sample->stored_event_id]);
    sp_buffer_varint(numbers, thread);
    sp_buffer_varint(numbers, stack);
    sp_buffer_varint(numbers, sample->weight);
    /* Most waits last as long as they weigh, which takes no room this way. */
    bool stands_for_several = sample->wait.length_ns != sample->weight;
    sp_buffer_varint(numbers, stands_for_several ? sample->wait.length_ns : 0);
    sp_buffer_varint(numbers, detail);
    return sp_html_numbers_drain(&page->samples);
}

static struct sp_error *write_side(struct html_page *page, size_t side)
{
    const struct sp_profile *profile = page->sides[side]->profile;
    SP_TRY(sp_html_tables_begin(page->tables, profile, page->sides[side]->matches,
                                json_array_size(page->runs)));
    page->profile = profile;
    if (page->code)
        SP_TRY(sp_html_list_code(profile, page->code, page->tables, &page->listings));
    const double *run_seconds = page->sides[side]->run_seconds;
    SP_FOR_EACH (run, &profile->runs) {
        if (!run->selected)
            continue;
        double scale = run_seconds ? 1 / run_seconds[run->id] : 1;
        sp_json_push(&page->runs, sp_html_describe_run(profile, run, side, scale));
    }
    SP_TRY_ALLOC(page->runs);
    SP_TRY(sp_vector_resize(&page->event_numbers, profile->events.count));
    if (profile->event->id && !profile->event->is_wall)
        SP_TRY(number_event(page, profile->event));
    SP_FOR_EACH (event, &profile->events) {
        /* The page puts wall time together itself. */
        bool is_part_of_wall = profile->events.items[event->whole_id].selected;
        if (is_part_of_wall || (event->selected && !event->is_wall))
            SP_TRY(number_event(page, event));
    }
    return profile->for_each_sample(profile, SP_ORDER_STORED, write_sample, page);
}

static json_t *list_notes(const char *notes)
{
    json_t *lines = json_array();
    for (const char *line = notes; line && *line;) {
        size_t size = strcspn(line, "\n");
        SP_AUTO_FREE char *note = strndup(line, size);
        sp_json_push(&lines, note ? sp_html_text(note) : NULL);
        line += size;
        if (*line)
            line++;
    }
    return lines;
}

static json_t *list_sides(const struct html_page *page)
{
    json_t *sides = json_array();
    for (size_t i = 0; i < page->side_count; i++) {
        const struct sp_html_side *side = page->sides[i];
        sp_json_push(&sides, json_pack("{so so}", "label", sp_html_text(side->label), "filters",
                                       sp_html_text(side->profile->filters)));
    }
    return sides;
}

static json_t *list_events(const struct html_page *page)
{
    static const char *const units[] = {
        [SP_PROFILE_COUNT] = "count",
        [SP_PROFILE_NANOSECONDS] = "nanoseconds",
        [SP_PROFILE_BYTES] = "bytes",
    };
    json_t *events = json_array();
    for (size_t i = 0; i < page->events.count; i++) {
        const struct sp_profile_event *event = page->events.items[i];
        sp_json_push(&events, json_pack("{ss sb so}", "unit", units[event->unit], "waits",
                                        event->is_wait, "name", sp_html_text(event->name)));
    }
    return events;
}

/* A `Description` of page/profile.js, but for what the tables add; NULL without memory. */
static json_t *describe_page(const struct html_page *page)
{
    const char *title = sp_flame_title(page->sides[page->side_count - 1]->profile->run);
    return json_pack("{so ss sb so so so so sO sI}", "title", sp_html_text(title), "per",
                     page->sides[0]->run_seconds ? "/s" : "", "byTotal", page->by_total,
                     "mainEvent", sp_html_text(page->profile->event->name), "notes",
                     list_notes(page->notes), "sides", list_sides(page), "events",
                     list_events(page), "runs", page->runs, "sampleCount",
                     (json_int_t)page->sample_count);
}

/* An array gets a line for each item, so that grep shows one name, and not all. */
static void append_by_lines(struct sp_buffer *json, const json_t *value)
{
    if (!json_is_array(value)) {
        sp_append_json_tree(json, value);
        return;
    }
    sp_buffer_byte(json, '[');
    for (size_t i = 0; i < json_array_size(value); i++) {
        if (i > 0)
            sp_buffer_text(json, ",\n");
        sp_append_json_tree(json, json_array_get(value, i));
    }
    sp_buffer_byte(json, ']');
}

static struct sp_error *write_description(json_t *description, struct sp_output *output)
{
    SP_AUTO_BUFFER struct sp_buffer json = {0};
    const char *separator = "{";
    for (void *member = json_object_iter(description); member;
         member = json_object_iter_next(description, member)) {
        sp_buffer_printf(&json, "%s\"%s\":", separator, json_object_iter_key(member));
        append_by_lines(&json, json_object_iter_value(member));
        separator = ",\n";
    }
    sp_buffer_byte(&json, '}');
    SP_TRY(sp_buffer_check(&json));

    sp_buffer_text(&output->buffer, "<script type=\"application/json\" id=\"description\">");
    for (size_t i = 0; i < json.size; i++) {
        /* JSON has this character only in strings, where it could end the element. */
        if (json.data[i] == '<')
            sp_buffer_text(&output->buffer, "\\u003c");
        else
            sp_buffer_byte(&output->buffer, json.data[i]);
        SP_TRY(sp_output_drain(output));
    }
    sp_buffer_text(&output->buffer, "</script>\n");
    return NULL;
}

static struct sp_error *write_page(struct html_page *page, struct sp_output *output)
{
    SP_TRY(sp_html_tables_create(&page->tables));
    page->runs = json_array();
    sp_buffer_text(&output->buffer, sp_page_html);
    SP_TRY(sp_html_numbers_begin(&page->samples, "samples", output));
    for (size_t side = 0; side < page->side_count; side++)
        SP_TRY(write_side(page, side));
    SP_TRY(sp_html_numbers_end(&page->samples));

    json_auto_t *description = describe_page(page);
    SP_TRY_ALLOC(description);
    if (page->listings && json_object_set(description, "listings", page->listings) != 0)
        return sp_error_no_memory();
    SP_TRY(sp_html_tables_finish(page->tables, description, output));
    SP_TRY(write_description(description, output));
    sp_buffer_text(&output->buffer, "</body>\n</html>\n");
    return sp_output_drain(output);
}

struct sp_error *sp_export_html_with_code(const struct sp_profile *profile,
                                          struct sp_html_code *code, struct sp_output *output)
{
    const struct sp_html_side only = {.profile = profile};
    __attribute__((cleanup(page_free))) struct html_page page = {
        .sides = {&only}, .side_count = 1, .code = code};
    return write_page(&page, output);
}

struct sp_error *sp_export_html(const struct sp_profile *profile, struct sp_output *output)
{
    return sp_export_html_with_code(profile, NULL, output);
}

struct sp_error *sp_export_html_comparison(const struct sp_html_comparison *comparison,
                                           struct sp_output *output)
{
    struct sp_html_side before = comparison->before, after = comparison->after;
    SP_AUTO_REDACTED struct sp_redacted_profile redacted_before = {0}, redacted_after = {0};
    SP_TRY(sp_redact_profile(before.profile, &redacted_before));
    SP_TRY(sp_redact_profile(after.profile, &redacted_after));
    before.profile = &redacted_before.profile;
    after.profile = &redacted_after.profile;
    __attribute__((cleanup(page_free))) struct html_page page = {
        .sides = {&before, &after},
        .side_count = 2,
        .by_total = comparison->by_total,
        .notes = comparison->notes,
    };
    return write_page(&page, output);
}
