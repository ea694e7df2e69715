/* The flame graph page: page/page.html, followed by the profile as page/profile.js reads it. Names
 * are plain JSON, so that anyone can see what a page would give away; numbers are compressed. */
#include "formats/export/html/html.h"

#include <math.h>

#include "formats/base/embed.h"
#include "formats/export/flame.h"
#include "formats/export/html/numbers.h"
#include "formats/export/html/run.h"
#include "formats/export/html/tables.h"
#include "formats/profile/redacted.h"

SP_EMBED(sp_page_html, SP_BINARY_DIR "/page.html");

struct page {
    const struct sp_html_side *sides[2];
    size_t side_count;
    bool per_second;
    const char *notes;

    struct sp_html_tables tables;
    struct sp_html_numbers samples;
    size_t sample_count;
    int64_t last_microsecond;
    SP_VECTOR(const struct sp_profile_event *) events; /* one of each name, the main one first */
    SP_VECTOR(uint32_t) event_numbers;                 /* by id, for the side being written */
    struct sp_buffer runs;                             /* JSON */
    size_t run_count;
};

static void page_free(struct page *page)
{
    sp_html_tables_free(&page->tables);
    sp_html_numbers_free(&page->samples);
    sp_vector_free(&page->events);
    sp_vector_free(&page->event_numbers);
    sp_buffer_free(&page->runs);
}

static struct sp_error *number_event(struct page *page, const struct sp_profile_event *event)
{
    size_t number = 0;
    while (number < page->events.count &&
           strcmp(page->events.items[number]->name, event->name) != 0)
        number++;
    page->event_numbers.items[event->id] = number;
    return number < page->events.count ? NULL : sp_vector_push(&page->events, event);
}

static struct sp_error *write_sample(void *context, const struct sp_profile_sample *sample)
{
    struct page *page = context;
    uint32_t thread = 0, stack = 0;
    SP_TRY(sp_html_number_thread(&page->tables, sample, &thread));
    SP_TRY(sp_html_number_stack(&page->tables, sample, &stack));
    int64_t microsecond = SP_MAX(sample->time_ns, 0) / 1000;
    int64_t step = microsecond - page->last_microsecond;
    page->last_microsecond = microsecond;
    page->sample_count++;

    struct sp_buffer *numbers = &page->samples.waiting;
    sp_buffer_varint(numbers, step < 0 ? -2 * step - 1 : 2 * step);
    sp_buffer_varint(numbers, page->event_numbers.items[sample->event_id]);
    sp_buffer_varint(numbers, thread);
    sp_buffer_varint(numbers, stack);
    sp_buffer_varint(numbers, sample->weight);
    return sp_html_numbers_drain(&page->samples);
}

static struct sp_error *write_side(struct page *page, size_t side)
{
    const struct sp_profile *profile = page->sides[side]->profile;
    SP_TRY(
        sp_html_tables_begin(&page->tables, profile, page->sides[side]->matches, page->run_count));
    SP_FOR_EACH (run, &profile->runs) {
        if (!run->selected)
            continue;
        sp_buffer_text(&page->runs, page->run_count++ ? ",\n" : "");
        sp_html_append_run(&page->runs, profile, run, side);
    }
    SP_TRY(sp_vector_resize(&page->event_numbers, profile->events.count));
    if (profile->event->id)
        SP_TRY(number_event(page, profile->event));
    SP_FOR_EACH (event, &profile->events) {
        if (event->selected)
            SP_TRY(number_event(page, event));
    }
    return profile->for_each_sample(profile, SP_ORDER_STORED, write_sample, page);
}

/* Empties `encoded`. */
static struct sp_error *write_numbers(const char *id, struct sp_buffer *encoded,
                                      struct sp_output *output)
{
    SP_AUTO_HTML_NUMBERS struct sp_html_numbers numbers = {.waiting = *encoded};
    *encoded = (struct sp_buffer){0};
    SP_TRY(sp_html_numbers_begin(&numbers, id, output));
    return sp_html_numbers_end(&numbers);
}

static void append_notes(struct sp_buffer *json, const char *notes)
{
    for (const char *line = notes; line && *line;) {
        const char *end = strchrnul(line, '\n');
        SP_AUTO_FREE char *note = strndup(line, end - line);
        json->failed |= !note;
        sp_buffer_text(json, line == notes ? "" : ",");
        sp_html_append_string(json, note);
        line = *end ? end + 1 : end;
    }
}

static void append_sides(struct sp_buffer *json, const struct page *page)
{
    for (size_t i = 0; i < page->side_count; i++) {
        const struct sp_html_side *side = page->sides[i];
        sp_buffer_printf(json, "%s{\"scale\":%.17g,\"label\":", i ? "," : "",
                         isfinite(side->scale) ? side->scale : 0);
        sp_html_append_string(json, side->label);
        sp_buffer_text(json, ",\"filters\":");
        sp_html_append_string(json, side->profile->narrowed ? side->profile->filters : "");
        sp_buffer_byte(json, '}');
    }
}

static void append_events(struct sp_buffer *json, const struct page *page)
{
    static const char *const units[] = {
        [SP_PROFILE_COUNT] = "count",
        [SP_PROFILE_NANOSECONDS] = "nanoseconds",
        [SP_PROFILE_BYTES] = "bytes",
    };
    for (size_t i = 0; i < page->events.count; i++) {
        const struct sp_profile_event *event = page->events.items[i];
        sp_buffer_printf(json, "%s{\"unit\":\"%s\",\"waits\":%s,\"name\":", i ? "," : "",
                         units[event->unit], event->is_wait ? "true" : "false");
        sp_html_append_string(json, event->name);
        sp_buffer_byte(json, '}');
    }
}

static void append_array(struct sp_buffer *json, const char *name, const struct sp_buffer *items)
{
    json->failed |= items->failed;
    sp_buffer_printf(json, "\"%s\":[", name);
    sp_buffer_append(json, items->data, items->size);
    sp_buffer_text(json, "],\n");
}

static void append_description(struct sp_buffer *json, const struct page *page)
{
    const struct sp_html_tables *tables = &page->tables;
    sp_buffer_text(json, "<script type=\"application/json\" id=\"description\">{\"title\":");
    sp_html_append_string(json, sp_flame_title(page->sides[page->side_count - 1]->profile->run));
    sp_buffer_printf(json, ",\"per\":\"%s\",\"notes\":[", page->per_second ? "/s" : "");
    append_notes(json, page->notes);
    sp_buffer_text(json, "],\n\"sides\":[");
    append_sides(json, page);
    sp_buffer_text(json, "],\n\"events\":[");
    append_events(json, page);
    sp_buffer_text(json, "],\n");
    append_array(json, "runs", &page->runs);
    append_array(json, "threads", &tables->threads);
    append_array(json, "functions", &tables->functions);
    sp_buffer_text(json, "\"strings\":[");
    for (uint32_t i = 0; i < tables->strings.keys.count; i++) {
        sp_buffer_text(json, i ? ",\n" : "");
        sp_html_append_string(json, sp_interned_string(&tables->strings, i));
    }
    sp_buffer_printf(json,
                     "],\n\"counts\":{\"samples\":%zu,\"frames\":%zu,\"points\":%zu}}</script>\n",
                     page->sample_count, tables->frame_keys.keys.count, tables->children.count);
}

static struct sp_error *write_page(struct page *page, struct sp_output *output)
{
    sp_buffer_text(&output->buffer, sp_page_html);
    SP_TRY(sp_html_numbers_begin(&page->samples, "samples", output));
    for (size_t side = 0; side < page->side_count; side++)
        SP_TRY(write_side(page, side));
    SP_TRY(sp_html_numbers_end(&page->samples));
    SP_TRY(write_numbers("frames", &page->tables.frames, output));
    SP_TRY(write_numbers("points", &page->tables.points, output));
    append_description(&output->buffer, page);
    sp_buffer_text(&output->buffer, "</body>\n</html>\n");
    return sp_output_drain(output);
}

struct sp_error *sp_export_html(const struct sp_profile *profile, struct sp_output *output)
{
    const struct sp_html_side only = {.profile = profile, .scale = 1};
    __attribute__((cleanup(page_free))) struct page page = {.sides = {&only}, .side_count = 1};
    return write_page(&page, output);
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
    __attribute__((cleanup(page_free))) struct page page = {
        .sides = {&before, &after},
        .side_count = 2,
        .per_second = comparison->per_second,
        .notes = comparison->notes,
    };
    return write_page(&page, output);
}
