#include <inttypes.h>

#include "analyze/source/perf_data.h"
#include "formats/base/text.h"
#include "formats/perf_event/event_names.h"

enum {
    LONGEST_TASK_NAME = 15,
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

/* Events of one name would be added up, so only the first of a kind gets the plain one. */
static struct sp_error *name_event(struct sp_perf_source *self, const struct sp_perf_event *event,
                                   struct sp_interner *names, const char **name)
{
    const struct perf_event_attr *attr = &event->attr;
    const char *plain = sp_perf_counts_cpu_time(attr) ? "cpu" : sp_perf_event_name(attr);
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

struct sp_error *sp_perf_send_description(struct sp_perf_source *self)
{
    SP_AUTO_INTERNER struct sp_interner names = {0};
    SP_TRY(send_run(self));
    SP_FOR_EACH (event, &self->file->events) {
        if (!sp_perf_event_is_counted(event))
            continue;
        struct sp_event_record record = {
            .id = event->layout.event,
            .unit = sp_perf_counts_cpu_time(&event->attr) ? "nanoseconds" : "count",
            .flags = event->attr.exclude_kernel ? SP_EVENT_USER_ONLY : 0,
        };
        SP_TRY(name_event(self, event, &names, &record.name));
        SP_TRY(sp_perf_send(self, (struct sp_record){.type = SP_RECORD_EVENT, .event = record}));
    }
    return NULL;
}
