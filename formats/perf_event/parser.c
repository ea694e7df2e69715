#include "formats/perf_event/parser.h"

#include "formats/base/clock.h"
#include "formats/perf_event/sample.h"

enum {
    MISC_MMAP_BUILD_ID = 1 << 14, /* newer than some kernel headers that we build with */
    MMAP2_BUILD_ID_ROOM = 20,
    HEADER_SIZE = sizeof(struct perf_event_header),
};

bool sp_perf_counts_cpu_time(const struct perf_event_attr *attr)
{
    return attr->type == PERF_TYPE_SOFTWARE &&
           (attr->config == PERF_COUNT_SW_CPU_CLOCK || attr->config == PERF_COUNT_SW_TASK_CLOCK);
}

static uint64_t period_of(const struct perf_event_attr *attr)
{
    if (!attr->freq)
        return attr->sample_period ? attr->sample_period : 1;
    return sp_perf_counts_cpu_time(attr) && attr->sample_freq ? SP_NS_PER_SECOND / attr->sample_freq
                                                              : 1;
}

struct sp_perf_layout sp_perf_layout_of(const struct perf_event_attr *attr, enum sp_arch arch,
                                        uint32_t event)
{
    return (struct sp_perf_layout){
        .arch = arch,
        .event = event,
        .sample_type = attr->sample_type,
        .read_format = attr->read_format,
        .branch_sample_type = attr->branch_sample_type,
        .user_register_mask = attr->sample_regs_user,
        .user_register_count = (uint32_t)__builtin_popcountll(attr->sample_regs_user),
        .period = period_of(attr),
        .sample_id_all = attr->sample_id_all,
    };
}

static size_t size_of_fields(const struct sp_perf_layout *layout, uint64_t fields)
{
    size_t size = 0;
    for (uint64_t left = layout->sample_type & fields; left; left &= left - 1)
        size += 8;
    return size;
}

struct sp_perf_trailer sp_perf_trailer_of(const struct sp_perf_layout *layout,
                                          struct sp_bytes bytes)
{
    struct sp_perf_trailer trailer = {.cpu = SP_UNKNOWN_CPU};
    if (!layout->sample_id_all)
        return trailer;
    trailer.size = size_of_fields(layout, PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID |
                                              PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU |
                                              PERF_SAMPLE_IDENTIFIER);
    if (bytes.size < HEADER_SIZE + trailer.size)
        return trailer;
    struct sp_cursor cursor = sp_cursor_over(bytes.data + bytes.size - trailer.size, trailer.size);
    trailer.pid_and_tid = sp_perf_field(layout, PERF_SAMPLE_TID, &cursor);
    trailer.time_ns = sp_perf_field(layout, PERF_SAMPLE_TIME, &cursor);
    trailer.id = sp_perf_field(layout, PERF_SAMPLE_ID, &cursor);
    sp_perf_field(layout, PERF_SAMPLE_STREAM_ID, &cursor);
    trailer.cpu = sp_perf_take_cpu(layout, &cursor);
    if (layout->sample_type & PERF_SAMPLE_IDENTIFIER)
        trailer.id = sp_cursor_u64(&cursor);
    return trailer;
}

static bool is_sample(struct sp_bytes bytes)
{
    return sp_perf_header_of(bytes).type == PERF_RECORD_SAMPLE;
}

static uint64_t sample_field(const struct sp_perf_layout *layout, struct sp_bytes bytes,
                             uint64_t field, uint64_t earlier_fields)
{
    struct sp_cursor cursor = sp_cursor_over(bytes.data, bytes.size);
    sp_cursor_take(&cursor, HEADER_SIZE + size_of_fields(layout, earlier_fields));
    return sp_perf_field(layout, field, &cursor);
}

uint64_t sp_perf_record_time(const struct sp_perf_layout *layout, struct sp_bytes bytes)
{
    if (!is_sample(bytes))
        return sp_perf_trailer_of(layout, bytes).time_ns;
    return sample_field(layout, bytes, PERF_SAMPLE_TIME,
                        PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID);
}

uint64_t sp_perf_record_id(const struct sp_perf_layout *layout, struct sp_bytes bytes)
{
    if (!is_sample(bytes))
        return sp_perf_trailer_of(layout, bytes).id;
    if (layout->sample_type & PERF_SAMPLE_IDENTIFIER)
        return sample_field(layout, bytes, PERF_SAMPLE_IDENTIFIER, 0);
    return sample_field(layout, bytes, PERF_SAMPLE_ID,
                        PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR);
}

static struct sp_file_identity take_identity(uint16_t misc, struct sp_cursor *body)
{
    struct sp_file_identity file = {0};
    if (misc & MISC_MMAP_BUILD_ID) {
        uint8_t size = (uint8_t)sp_cursor_u32(body);
        const uint8_t *id = sp_cursor_take(body, MMAP2_BUILD_ID_ROOM);
        if (id)
            file.build_id = (struct sp_bytes){id, SP_MIN(size, MMAP2_BUILD_ID_ROOM)};
    } else {
        sp_cursor_take(body, 8); /* the device, which differs under overlayfs and btrfs */
        file.inode = sp_cursor_u64(body);
        sp_cursor_take(body, 8);
    }
    return file;
}

static void parse_map(struct perf_event_header header, struct sp_cursor *body,
                      struct sp_record *record)
{
    if (header.misc & PERF_RECORD_MISC_MMAP_DATA)
        return;
    record->type = SP_RECORD_MAP;
    sp_perf_take_task(sp_cursor_u64(body), record);
    record->map = (struct sp_map_record){0};
    record->map.start = sp_cursor_u64(body);
    record->map.size = sp_cursor_u64(body);
    record->map.offset = sp_cursor_u64(body);
    if (header.type == PERF_RECORD_MMAP2) {
        record->map.file = take_identity(header.misc, body);
        sp_cursor_take(body, 8); /* prot and flags */
    }
    record->map.path = sp_cursor_string(body);
}

static void parse_name(uint16_t misc, struct sp_cursor *body, struct sp_record *record)
{
    record->type = misc & PERF_RECORD_MISC_COMM_EXEC ? SP_RECORD_EXEC : SP_RECORD_THREAD_NAME;
    sp_perf_take_task(sp_cursor_u64(body), record);
    record->task = (struct sp_task_record){.name = sp_cursor_string(body)};
}

static void parse_task(enum sp_record_type type, struct sp_cursor *body, struct sp_record *record)
{
    record->type = type;
    record->task = (struct sp_task_record){.name = ""};
    record->pid = sp_cursor_u32(body);
    record->task.parent_pid = sp_cursor_u32(body);
    record->tid = sp_cursor_u32(body);
    record->task.parent_tid = sp_cursor_u32(body);
}

static void make_gap(enum sp_gap_reason reason, uint64_t samples, struct sp_record *record)
{
    record->type = SP_RECORD_GAP;
    record->pid = record->tid = 0;
    record->gap =
        (struct sp_gap_record){.reason = reason, .start_ns = record->time_ns, .samples = samples};
}

static void make_switch(uint16_t misc, uint32_t cpu, struct sp_record *record)
{
    record->type = SP_RECORD_SWITCH;
    record->context_switch = (struct sp_switch_record){.cpu = cpu};
    if (misc & PERF_RECORD_MISC_SWITCH_OUT)
        record->context_switch.flags =
            SP_SWITCH_OUT | (misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT ? SP_SWITCH_PREEMPTED : 0);
}

static void parse_other(const struct sp_perf_layout *layout, struct perf_event_header header,
                        struct sp_bytes bytes, struct sp_cursor *body, struct sp_record *record)
{
    struct sp_perf_trailer trailer = sp_perf_trailer_of(layout, bytes);
    record->type = 0;
    record->time_ns = trailer.time_ns;
    sp_perf_take_task(trailer.pid_and_tid, record);
    switch (header.type) {
    case PERF_RECORD_MMAP:
    case PERF_RECORD_MMAP2:
        parse_map(header, body, record);
        break;
    case PERF_RECORD_COMM:
        parse_name(header.misc, body, record);
        break;
    case PERF_RECORD_FORK:
        parse_task(SP_RECORD_FORK, body, record);
        break;
    case PERF_RECORD_EXIT:
        parse_task(SP_RECORD_EXIT, body, record);
        break;
    case PERF_RECORD_SWITCH:
    case PERF_RECORD_SWITCH_CPU_WIDE:
        make_switch(header.misc, trailer.cpu, record);
        break;
    case PERF_RECORD_LOST:
        sp_cursor_take(body, 8);
        make_gap(SP_GAP_LOST, sp_cursor_u64(body), record);
        break;
    case PERF_RECORD_LOST_SAMPLES:
        make_gap(SP_GAP_LOST, sp_cursor_u64(body), record);
        break;
    case PERF_RECORD_UNTHROTTLE:
        make_gap(SP_GAP_THROTTLED, 0, record);
        break;
    default:
        return;
    }
    sp_cursor_take(body, trailer.size);
}

struct sp_error *sp_perf_record_parse(const struct sp_perf_layout *layout, struct sp_bytes bytes,
                                      struct sp_record *record)
{
    struct sp_cursor body = sp_cursor_over(bytes.data, bytes.size);
    struct perf_event_header header = sp_perf_take_header(&body);
    if (SP_LIKELY(header.type == PERF_RECORD_SAMPLE))
        sp_perf_sample_parse(layout, header.misc, &body, record, NULL);
    else
        parse_other(layout, header, bytes, &body, record);
    return sp_cursor_check(&body, "a perf record");
}

struct sp_perf_counters sp_perf_sample_counters(const struct sp_perf_layout *layout,
                                                struct sp_bytes bytes)
{
    struct sp_cursor body = sp_cursor_over(bytes.data, bytes.size);
    struct sp_perf_counters counters = {0};
    struct sp_record record;
    sp_perf_sample_parse(layout, sp_perf_take_header(&body).misc, &body, &record, &counters);
    return counters;
}
