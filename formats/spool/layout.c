#include "formats/spool/layout.h"

/* clang-format off */
#define NAMED_FIELD(name, member)                                                                  \
    {name, offsetof(struct sp_record, member),                                                     \
     _Generic(((struct sp_record *)0)->member, uint32_t: SP_FIELD_U32, uint64_t: SP_FIELD_U64,     \
              const char *: SP_FIELD_STRING, struct sp_bytes: SP_FIELD_BYTES)}
/* NOLINTNEXTLINE(bugprone-macro-parentheses): a member designator takes none */
#define FIELD(part, name) NAMED_FIELD(#name, part.name)
#define FIELDS(...)                                                                                \
    SP_COUNT_OF(((const struct sp_field[]){__VA_ARGS__})), (const struct sp_field[]){__VA_ARGS__}
#define NO_FIELDS 0, NULL

static const struct sp_record_layout layouts[SP_RECORD_TYPE_COUNT] = {
    [SP_RECORD_RUN] = {"run", true,
        FIELDS(FIELD(run, command), FIELD(run, host), FIELD(run, kernel), FIELD(run, backend),
               FIELD(run, arch), FIELD(run, stack_size), FIELD(run, flags))},
    [SP_RECORD_LABEL] = {"label", true, FIELDS(FIELD(label, key), FIELD(label, value))},
    [SP_RECORD_EVENT] = {"event", false,
        FIELDS(FIELD(event, id), FIELD(event, name), FIELD(event, unit), FIELD(event, flags))},
    [SP_RECORD_FORK] = {"fork", true, FIELDS(FIELD(task, parent_pid), FIELD(task, parent_tid))},
    [SP_RECORD_EXEC] = {"exec", true, FIELDS(FIELD(task, name))},
    [SP_RECORD_THREAD_NAME] = {"thread_name", true, FIELDS(FIELD(task, name))},
    [SP_RECORD_COMMAND] = {"command", true, FIELDS(NAMED_FIELD("command", task.name))},
    [SP_RECORD_EXIT] = {"exit", true, NO_FIELDS},
    [SP_RECORD_LIVE_PROCESS] = {"live_process", true,
        FIELDS(FIELD(task, parent_pid), FIELD(task, start_ns), FIELD(task, name))},
    [SP_RECORD_LIVE_THREAD] = {"live_thread", true,
        FIELDS(FIELD(task, start_ns), FIELD(task, name))},
    [SP_RECORD_MAP] = {"map", true,
        FIELDS(FIELD(map, start), FIELD(map, size), FIELD(map, offset), FIELD(map, path),
               NAMED_FIELD("build_id", map.file.build_id), NAMED_FIELD("file_size", map.file.size),
               NAMED_FIELD("mtime_ns", map.file.mtime_ns), NAMED_FIELD("inode", map.file.inode),
               FIELD(map, flags))},
    [SP_RECORD_SAMPLE] = {"sample", false, NO_FIELDS},
    [SP_RECORD_SWITCH] = {"switch", false,
        FIELDS(FIELD(context_switch, cpu), FIELD(context_switch, flags))},
    [SP_RECORD_GAP] = {"gap", true,
        FIELDS(FIELD(gap, reason), FIELD(gap, flags), FIELD(gap, start_ns), FIELD(gap, samples))},
    [SP_RECORD_CPU_TIME] = {"cpu_time", false, FIELDS(FIELD(cpu_time, total_ns))},
    [SP_RECORD_NOTE] = {"note", true,
        FIELDS(FIELD(note, severity), FIELD(note, kind), FIELD(note, subject), FIELD(note, advice),
               FIELD(note, samples))},
    [SP_RECORD_FREE] = {"free", false, FIELDS(FIELD(free, address))},
    [SP_RECORD_REGION_BEGIN] = {"region_begin", false, FIELDS(FIELD(region, name))},
    [SP_RECORD_REGION_END] = {"region_end", false, NO_FIELDS},
    [SP_RECORD_END] = {"end", false, NO_FIELDS},
    [SP_RECORD_FILE] = {"file", false,
        FIELDS(FIELD(file, role), FIELD(file, name), FIELD(file, offset), FIELD(file, total_size),
               FIELD(file, data))},
    [SP_RECORD_KERNEL_SYMBOL] = {"kernel_symbol", false,
        FIELDS(FIELD(kernel_symbol, start), FIELD(kernel_symbol, size),
               FIELD(kernel_symbol, name))},
    [SP_RECORD_UNSAMPLED] = {"unsampled", false,
        FIELDS(FIELD(unsampled, cause), FIELD(unsampled, start_ns), FIELD(unsampled, weight))},
    [SP_RECORD_EXIT_STATUS] = {"exit_status", true, FIELDS(FIELD(exit_status, status))},
    [SP_RECORD_SWITCH_COST] = {"switch_cost", false, FIELDS(FIELD(switch_cost, cpu_ns))},
    [SP_RECORD_ROTATION] = {"rotation", false, NO_FIELDS},
    [SP_RECORD_WAKEUP] = {"wakeup", false,
        FIELDS(FIELD(wakeup, waker_pid), FIELD(wakeup, waker_tid), FIELD(wakeup, flags))},
    [SP_RECORD_PYTHON_CODE] = {"python_code", true,
        FIELDS(FIELD(python_code, id), FIELD(python_code, first_line),
               FIELD(python_code, name_width), FIELD(python_code, file_width),
               FIELD(python_code, name), FIELD(python_code, file), FIELD(python_code, line_table))},
    [SP_RECORD_NAMED_FRAME] = {"named_frame", true,
        FIELDS(FIELD(named_frame, id), FIELD(named_frame, flags), FIELD(named_frame, line),
               FIELD(named_frame, function), FIELD(named_frame, module),
               FIELD(named_frame, function_file), FIELD(named_frame, file))},
    [SP_RECORD_NAMED_SAMPLE] = {"named_sample", false,
        FIELDS(FIELD(named_sample, event), FIELD(named_sample, flags), FIELD(named_sample, weight),
               FIELD(named_sample, frames))},
};
/* clang-format on */

const struct sp_record_layout *sp_record_layout(uint64_t type)
{
    return type < SP_RECORD_TYPE_COUNT && layouts[type].name ? &layouts[type] : NULL;
}

void sp_record_put_start(const struct sp_record *record, uint64_t *previous_ns,
                         struct sp_buffer *body)
{
    uint64_t step = record->time_ns - *previous_ns;
    *previous_ns = record->time_ns;
    sp_buffer_varint(body, step << 1 ^ -(step >> 63));
    sp_buffer_varint(body, record->pid);
    sp_buffer_varint(body, record->tid);
}

void sp_record_take_start(struct sp_cursor *body, uint64_t *previous_ns, struct sp_record *record)
{
    uint64_t zigzag = sp_cursor_varint(body);
    record->time_ns = *previous_ns += zigzag >> 1 ^ -(zigzag & 1);
    record->pid = (uint32_t)sp_cursor_varint(body);
    record->tid = (uint32_t)sp_cursor_varint(body);
}

void sp_record_put_fields(const struct sp_record *record, struct sp_buffer *body)
{
    const struct sp_record_layout *layout = &layouts[record->type];
    for (size_t i = 0; i < layout->field_count; i++) {
        const void *value = (const char *)record + layout->fields[i].offset;
        if (layout->fields[i].kind == SP_FIELD_U32) {
            sp_buffer_varint(body, *(const uint32_t *)value);
        } else if (layout->fields[i].kind == SP_FIELD_U64) {
            sp_buffer_varint(body, *(const uint64_t *)value);
        } else if (layout->fields[i].kind == SP_FIELD_STRING) {
            const char *text = *(const char *const *)value;
            sp_buffer_append(body, text, text ? strnlen(text, SP_MAX_STRING_LENGTH) : 0);
            sp_buffer_byte(body, 0);
        } else {
            const struct sp_bytes *bytes = value;
            sp_buffer_varint(body, bytes->size);
            sp_buffer_append(body, bytes->data, bytes->size);
        }
    }
}

void sp_record_take_fields(struct sp_cursor *body, struct sp_record *record)
{
    const struct sp_record_layout *layout = &layouts[record->type];
    if (record->type >= SP_RECORD_FORK && record->type <= SP_RECORD_LIVE_THREAD)
        record->task = (struct sp_task_record){.name = ""};
    else if (record->type == SP_RECORD_REGION_END)
        record->region.name = "";
    for (size_t i = 0; i < layout->field_count; i++) {
        void *value = (char *)record + layout->fields[i].offset;
        if (layout->fields[i].kind == SP_FIELD_U32) {
            *(uint32_t *)value = (uint32_t)sp_cursor_varint(body);
        } else if (layout->fields[i].kind == SP_FIELD_U64) {
            *(uint64_t *)value = sp_cursor_varint(body);
        } else if (layout->fields[i].kind == SP_FIELD_STRING) {
            *(const char **)value = sp_cursor_string(body);
        } else {
            struct sp_cursor bytes = sp_cursor_slice(body, sp_cursor_varint(body));
            *(struct sp_bytes *)value = (struct sp_bytes){bytes.data, bytes.size};
        }
    }
}

struct sp_error *sp_record_check_limits(const struct sp_record *record)
{
    const struct sp_record_layout *layout = &layouts[record->type];
    for (size_t i = 0; i < layout->field_count; i++) {
        const void *value = (const char *)record + layout->fields[i].offset;
        if (layout->fields[i].kind == SP_FIELD_STRING &&
            strlen(*(const char *const *)value) > SP_MAX_STRING_LENGTH)
            return sp_error_new("a %s record's %s is longer than the limit of %d bytes",
                                layout->name, layout->fields[i].name, SP_MAX_STRING_LENGTH);
    }
    if (record->type == SP_RECORD_MAP && record->map.file.build_id.size > SP_MAX_BUILD_ID_SIZE)
        return sp_error_new("a build ID is longer than the limit of %d bytes",
                            SP_MAX_BUILD_ID_SIZE);
    if (record->type == SP_RECORD_EVENT && record->event.id >= SP_MAX_EVENTS)
        return sp_error_new("there are more events than the limit of %d", SP_MAX_EVENTS);
    return NULL;
}
