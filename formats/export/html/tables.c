#include "formats/export/html/tables.h"

#include <inttypes.h>

#include "formats/base/text.h"
#include "formats/export/flame.h"

void sp_html_append_string(struct sp_buffer *buffer, const char *text)
{
    SP_AUTO_BUFFER struct sp_buffer printable = {0};
    sp_append_printable(&printable, text ? text : "");
    buffer->failed |= printable.failed;
    sp_buffer_byte(buffer, '"');
    for (size_t i = 0; i < printable.size; i++) {
        uint8_t byte = printable.data[i];
        if (byte == '<' || byte < ' ') {
            sp_buffer_printf(buffer, "\\u%04x", byte);
            continue;
        }
        if (byte == '"' || byte == '\\')
            sp_buffer_byte(buffer, '\\');
        sp_buffer_byte(buffer, byte);
    }
    sp_buffer_byte(buffer, '"');
}

static struct sp_error *number_string(struct sp_html_tables *tables, const char *text,
                                      uint32_t *number)
{
    return sp_intern_string(&tables->strings, text ? text : "", number);
}

static void forget_profile(struct sp_html_tables *tables)
{
    sp_map_free(&tables->thread_numbers);
    sp_map_free(&tables->stack_numbers);
    sp_map_free(&tables->frame_numbers);
}

struct sp_error *sp_html_tables_begin(struct sp_html_tables *tables,
                                      const struct sp_profile *profile, const uint32_t *matches,
                                      size_t first_run)
{
    forget_profile(tables);
    tables->profile = profile;
    tables->matches = matches;
    tables->first_run = first_run;
    uint32_t empty = 0;
    return number_string(tables, "", &empty);
}

static bool recall(const struct sp_map *numbers, uint64_t id, uint32_t *number)
{
    const struct sp_map_entry *entry = sp_map_find(numbers, id);
    if (entry)
        *number = entry->value;
    return entry != NULL;
}

struct sp_error *sp_html_number_thread(struct sp_html_tables *tables,
                                       const struct sp_profile_sample *sample, uint32_t *number)
{
    if (recall(&tables->thread_numbers, sample->named_thread_id, number))
        return NULL;
    const struct sp_profile *profile = tables->profile;
    const struct sp_profile_thread *thread = &profile->threads.items[sample->thread_id];
    const struct sp_profile_process *process = sp_profile_process_of(profile, sample->thread_id);
    const char *name = profile->named_threads.items[sample->named_thread_id].name;
    size_t run = tables->first_run;
    for (uint32_t id = 1; id < profile->events.items[sample->event_id].run_id; id++)
        run += profile->runs.items[id].selected;

    struct sp_buffer *json = &tables->threads;
    sp_buffer_printf(json, "%s{\"run\":%zu,\"tid\":%" PRId64 ",\"process\":", json->size ? "," : "",
                     run, thread->tid);
    sp_html_append_string(json, process->name ? process->name : "[unknown]");
    sp_buffer_text(json, ",\"name\":");
    sp_html_append_string(json, name ? name : "[unknown]");
    sp_buffer_byte(json, '}');
    *number = tables->thread_count++;
    return sp_map_set(&tables->thread_numbers, sample->named_thread_id, *number);
}

/* `cut` is SP_PROFILE_COMPLETE, except for the stand-in for missing callers. */
static struct sp_error *number_function(struct sp_html_tables *tables,
                                        const struct sp_profile_function *function,
                                        enum sp_profile_unwind cut, uint32_t *number)
{
    const char *module_name = tables->profile->modules.items[function->module_id].name;
    const char *file_name = tables->profile->files.items[function->file_id];
    uint64_t key = function->id && tables->matches ? tables->matches[function->id] : function->id;
    key |= (uint64_t)cut << 32;
    size_t known = tables->function_keys.keys.count;
    SP_TRY(sp_intern(&tables->function_keys, &key, sizeof key, number));
    if (*number < known)
        return NULL;

    uint32_t module = 0, file = 0;
    SP_TRY(number_string(tables, module_name, &module));
    SP_TRY(number_string(tables, file_name, &file));
    sp_buffer_text(&tables->functions, known ? ",\n[" : "[");
    sp_html_append_string(&tables->functions, function->name);
    sp_buffer_printf(&tables->functions, ",%" PRIu32 ",%" PRIu32 ",%" PRIu32 "]", module, file,
                     function->line);
    return NULL;
}

/* The page has no use for addresses, so the frames of one line become one. */
static struct sp_error *number_place(struct sp_html_tables *tables, uint32_t function,
                                     uint32_t style, const struct sp_profile_frame *frame,
                                     uint32_t *number)
{
    uint32_t fields[] = {function, style, 0, frame->line};
    SP_TRY(number_string(tables, tables->profile->files.items[frame->file_id], &fields[2]));
    size_t known = tables->frame_keys.keys.count;
    SP_TRY(sp_intern(&tables->frame_keys, fields, sizeof fields, number));
    for (size_t i = 0; *number == known && i < SP_COUNT_OF(fields); i++)
        sp_buffer_varint(&tables->frames, fields[i]);
    return NULL;
}

static struct sp_error *number_frame(struct sp_html_tables *tables, uint32_t id, uint32_t *number)
{
    if (recall(&tables->frame_numbers, id, number))
        return NULL;
    const struct sp_profile_frame *frame = &tables->profile->frames.items[id];
    uint32_t function = 0;
    SP_TRY(number_function(tables, &tables->profile->functions.items[frame->function_id],
                           SP_PROFILE_COMPLETE, &function));
    SP_TRY(number_place(tables, function, sp_flame_style(frame), frame, number));
    return sp_map_set(&tables->frame_numbers, id, *number);
}

/* Moves `*point` to its child with this frame, which is added if it is new. */
static struct sp_error *descend(struct sp_html_tables *tables, uint32_t frame, uint32_t *point)
{
    struct sp_map_entry *child = sp_map_insert(&tables->children, (uint64_t)*point << 32 | frame);
    SP_TRY_ALLOC(child);
    if (!child->value) {
        if (tables->children.count >= INT32_MAX)
            return sp_error_new("the profile has too many frames for one page; use a filter");
        child->value = tables->children.count;
        sp_buffer_varint(&tables->points, child->value - *point);
        sp_buffer_varint(&tables->points, frame);
    }
    *point = child->value;
    return NULL;
}

struct sp_error *sp_html_number_stack(struct sp_html_tables *tables,
                                      const struct sp_profile_sample *sample, uint32_t *point)
{
    uint64_t id = (uint64_t)sample->unwind << 32 | sample->stack_id;
    if (recall(&tables->stack_numbers, id, point))
        return NULL;
    *point = 0;
    uint32_t frame = 0;
    const struct sp_profile_function cut = {.name = sp_flame_cut_name(sample->unwind)};
    if (cut.name) {
        uint32_t function = 0;
        SP_TRY(number_function(tables, &cut, sample->unwind, &function));
        SP_TRY(number_place(tables, function, SP_FLAME_CUT, &(struct sp_profile_frame){0}, &frame));
        SP_TRY(descend(tables, frame, point));
    }
    const struct sp_profile_stack *stack = &tables->profile->stacks.items[sample->stack_id];
    for (uint32_t depth = stack->depth; depth-- > 0;) {
        SP_TRY(number_frame(tables, stack->frame_ids[depth], &frame));
        SP_TRY(descend(tables, frame, point));
    }
    return sp_map_set(&tables->stack_numbers, id, *point);
}

void sp_html_tables_free(struct sp_html_tables *tables)
{
    forget_profile(tables);
    sp_buffer_free(&tables->threads);
    sp_buffer_free(&tables->functions);
    sp_buffer_free(&tables->frames);
    sp_buffer_free(&tables->points);
    sp_interner_free(&tables->strings);
    sp_interner_free(&tables->function_keys);
    sp_interner_free(&tables->frame_keys);
    sp_map_free(&tables->children);
}
