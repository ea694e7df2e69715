#include <inttypes.h>
#include <stdio.h>

#include "analyze/source/perf_data/source.h"
#include "formats/base/text.h"
#include "formats/perf_event/event_names.h"

enum {
    LONGEST_TASK_NAME = 15,
    /* Processors have at least so many, unless something else is using them. */
    FEWEST_COUNTERS = 4,
};

/* Where the command starts among perf's arguments; 0 if perf started none, or it is not clear. */
static size_t find_command(const struct sp_perf_file *file)
{
    const char *const *words = file->perf_arguments.items;
    size_t count = file->perf_arguments.count;
    if (!file->events.items[0].attr.enable_on_exec)
        return 0;
    for (size_t i = 2; i < count; i++) {
        if (strcmp(words[i], "--") == 0)
            return i + 1;
        if (*file->first_program &&
            strncmp(sp_base_name(words[i]), file->first_program, LONGEST_TASK_NAME) == 0 &&
            strcmp(words[i - 1], "-o") != 0)
            return i;
    }
    return 0;
}

static struct sp_error *keep_text(struct sp_perf_source *self, struct sp_buffer *text,
                                  const char **kept)
{
    SP_TRY_ALLOC(sp_buffer_string(text));
    SP_TRY_ALLOC(*kept = sp_arena_copy(&self->text, text->data,
                                       SP_MIN(text->size, SP_MAX_STRING_LENGTH)));
    return NULL;
}

static struct sp_error *send_run(struct sp_perf_source *self)
{
    const struct sp_perf_file *file = self->file;
    const char *arch = sp_arch_name(file->arch);
    struct sp_run_record run = {.host = file->host,
                                .kernel = file->release,
                                .backend = "perf.data",
                                .arch = arch ? arch : file->arch_name};
    SP_FOR_EACH (event, &file->events)
        if (event->attr.sample_type & PERF_SAMPLE_STACK_USER)
            run.stack_size = SP_MAX(run.stack_size, event->attr.sample_stack_user);

    SP_AUTO_BUFFER struct sp_buffer command = {0};
    size_t first = find_command(file);
    for (size_t i = first; i < file->perf_arguments.count; i++)
        sp_buffer_printf(&command, "%s%s", i > first ? " " : "", file->perf_arguments.items[i]);
    SP_TRY(keep_text(self, &command, &run.command));
    self->command = first ? run.command : NULL;
    return sp_perf_send(self, (struct sp_record){.type = SP_RECORD_RUN, .run = run});
}

bool sp_perf_event_is_counted(const struct sp_perf_event *event)
{
    return event->attr.type != PERF_TYPE_SOFTWARE || event->attr.config != PERF_COUNT_SW_DUMMY;
}

/* The name of a generic event, whatever its modifiers and on however many kinds of core. */
static const char *plain_name_of(const struct sp_perf_event *event)
{
    struct perf_event_attr attr = event->attr;
    if (sp_perf_counts_cpu_time(&attr))
        return "cpu";
    if (sp_perf_event_is_off_cpu(event))
        return "off-cpu";
    if (event->on_one_kind_of_core)
        return NULL;
    if (attr.type == PERF_TYPE_HARDWARE) {
        attr.config = (uint32_t)attr.config; /* the rest is the PMU */
    } else if (event->has_parts && event->name) {
        /* Newer perfs open even these by the vendor's codes. */
        char name[32];
        snprintf(name, sizeof name, "%.*s", (int)strcspn(event->name, ":,"), event->name);
        sp_perf_event_from_name(name, &attr);
    }
    return sp_perf_event_name(&attr);
}

/* Events of one name would be added up, so only the first of a kind gets the plain one. */
static struct sp_error *name_event(struct sp_perf_source *self, const struct sp_perf_event *event,
                                   struct sp_interner *names, const char **name)
{
    const struct perf_event_attr *attr = &event->attr;
    const char *plain = plain_name_of(event);
    uint32_t number;
    if (!plain || sp_interner_find(names, plain, strlen(plain), &number))
        plain = event->name && *event->name ? event->name : sp_perf_event_name(attr);
    SP_AUTO_BUFFER struct sp_buffer text = {0};
    if (plain)
        sp_buffer_text(&text, plain);
    else
        sp_buffer_printf(&text, "%" PRIu32 ":0x%" PRIx64, attr->type, (uint64_t)attr->config);
    SP_TRY(sp_buffer_check(&text));
    if (sp_interner_find(names, text.data, text.size, &number))
        sp_buffer_printf(&text, "#%" PRIu32, event->layout.event + 1);
    SP_TRY(keep_text(self, &text, name));
    return sp_intern(names, text.data, text.size, &number);
}

static bool is_first_part(const struct sp_perf_file *file, const struct sp_perf_event *event)
{
    return event == &file->events.items[event->layout.event];
}

static size_t counters_needed(const struct sp_perf_file *file)
{
    size_t count = 0;
    SP_FOR_EACH (event, &file->events) {
        if (is_first_part(file, event) && sp_perf_needs_counter(&event->attr))
            count++;
    }
    return count;
}

static struct sp_error *note_multiplexing(struct sp_perf_source *self,
                                          const struct sp_perf_event *event, const char *name)
{
    double scale = self->multiplexing.scales[event->layout.event];
    struct sp_note_record note = {.severity = SP_SEVERITY_INFO, .subject = name};
    if (scale > 1) {
        SP_AUTO_BUFFER struct sp_buffer advice = {0};
        sp_buffer_printf(&advice,
                         "The event had a counter for %.0f%% of the time, so its weights are "
                         "scaled up to all of it. For exact counts, record fewer events at once.",
                         100 / scale);
        note.kind = "multiplexed";
        SP_TRY(keep_text(self, &advice, &note.advice));
        return sp_perf_send_note(self, note);
    }
    size_t needed = counters_needed(self->file);
    if (scale > 0 || needed < 2 || !sp_perf_needs_counter(&event->attr))
        return NULL;
    if (needed > FEWEST_COUNTERS)
        note.severity = SP_SEVERITY_WARNING;
    note.kind = "multiplexing_unknown";
    note.advice = "If the hardware events had to take turns on the counters, this one's total is "
                  "too low, and the file does not tell. Record fewer at once, or with "
                  "-e EVENT:S --running-time.";
    return sp_perf_send_note(self, note);
}

struct sp_error *sp_perf_send_description(struct sp_perf_source *self)
{
    SP_AUTO_INTERNER struct sp_interner names = {0};
    SP_TRY(send_run(self));
    SP_FOR_EACH (event, &self->file->events) {
        if (!sp_perf_event_is_counted(event) || !is_first_part(self->file, event))
            continue;
        bool is_time = sp_perf_counts_cpu_time(&event->attr) || sp_perf_event_is_off_cpu(event);
        struct sp_event_record record = {
            .id = event->layout.event,
            .unit = is_time ? "nanoseconds" : "count",
            .flags = event->attr.exclude_kernel ? SP_EVENT_USER_ONLY : 0,
        };
        SP_TRY(name_event(self, event, &names, &record.name));
        SP_TRY(sp_perf_send(self, (struct sp_record){.type = SP_RECORD_EVENT, .event = record}));
        SP_TRY(note_multiplexing(self, event, record.name));
    }
    return NULL;
}
