#include "formats/perf_event/sample.h"

#include "formats/perf_event/registers.h"

/* Newer than some kernel headers that we build with. */
enum {
    FORMAT_LOST = 1 << 4,
    BRANCH_HW_INDEX = 1 << 17,
    BRANCH_COUNTERS = 1 << 19,
};

static const sp_perf_word *take_words(struct sp_cursor *body, uint64_t count)
{
    const uint8_t *bytes = sp_cursor_take(body, count > UINT32_MAX ? UINT64_MAX : count * 8);
    return (const sp_perf_word *)(const void *)bytes;
}

void sp_perf_take_counters(uint64_t format, struct sp_cursor *body,
                           struct sp_perf_counters *counters)
{
    unsigned times =
        !!(format & PERF_FORMAT_TOTAL_TIME_ENABLED) + !!(format & PERF_FORMAT_TOTAL_TIME_RUNNING);
    bool has_id = format & PERF_FORMAT_ID;
    struct sp_perf_counters found = {
        .count = 1, .stride = 1 + has_id + !!(format & FORMAT_LOST), .id_index = 1};
    if (format & PERF_FORMAT_GROUP) {
        uint64_t count = sp_cursor_u64(body);
        found.count = SP_MIN(count, UINT32_MAX);
        take_words(body, times);
    } else {
        found.stride += times;
        found.id_index += times;
    }
    found.words = take_words(body, found.count * found.stride);
    if (counters && has_id && found.words)
        *counters = found;
}

static void take_chain(struct sp_cursor *body, struct sp_sample_record *sample)
{
    uint64_t count = sp_cursor_u64(body);
    const sp_perf_word *entry = take_words(body, count);
    if (!entry)
        return;
    const sp_perf_word *end = entry + count;
    uint64_t context =
        sample->flags & SP_SAMPLE_IN_KERNEL ? PERF_CONTEXT_KERNEL : PERF_CONTEXT_USER;
    while (entry < end) {
        if (*entry >= PERF_CONTEXT_MAX) {
            context = *entry++;
            continue;
        }
        const sp_perf_word *first = entry;
        while (entry < end && *entry < PERF_CONTEXT_MAX)
            entry++;
        uint32_t length = (uint32_t)SP_MIN(entry - first, SP_MAX_CHAIN_LENGTH);
        if (context == PERF_CONTEXT_KERNEL && !sample->kernel_chain) {
            sample->kernel_chain = first;
            sample->kernel_chain_length = length;
        } else if (context == PERF_CONTEXT_USER && !sample->user_chain) {
            sample->user_chain = first;
            sample->user_chain_length = length;
        }
    }
}

static void skip_branches(uint64_t branch_type, struct sp_cursor *body)
{
    uint64_t count = sp_cursor_u64(body);
    if (branch_type & BRANCH_HW_INDEX)
        take_words(body, 1);
    take_words(body, SP_MIN(count, UINT32_MAX) * (branch_type & BRANCH_COUNTERS ? 4 : 3));
}

static void take_registers(const struct sp_perf_layout *layout, struct sp_cursor *body,
                           struct sp_sample_record *sample)
{
    uint64_t abi = sp_cursor_u64(body);
    if (abi == PERF_SAMPLE_REGS_ABI_NONE)
        return;
    if (abi == PERF_SAMPLE_REGS_ABI_32)
        sample->flags |= SP_SAMPLE_32_BIT;
    const sp_perf_word *values = take_words(body, layout->user_register_count);
    if (values)
        sp_perf_take_registers(layout->arch, layout->user_register_mask, values, sample);
    if (values && layout->assumed_vg) {
        sample->registers[SP_AARCH64_VG] = layout->assumed_vg;
        sample->register_mask |= UINT64_C(1) << SP_AARCH64_VG;
    }
}

static void take_stack(enum sp_arch arch, struct sp_cursor *body, struct sp_sample_record *sample)
{
    uint64_t size = sp_cursor_u64(body);
    if (!size)
        return;
    const uint8_t *data = sp_cursor_take(body, size);
    uint64_t copied = sp_cursor_u64(body);
    if (copied > size || body->failed) {
        sp_cursor_fail(body);
        return;
    }
    sample->stack = (struct sp_bytes){data, copied};
    if (copied == size)
        sample->flags |= sp_perf_copy_ends_user_space(arch, sample) ? SP_SAMPLE_COPY_AT_TOP
                                                                    : SP_SAMPLE_COPY_FULL;
}

/* Everything but `registers`, which the mask speaks for. */
static void clear(struct sp_sample_record *sample)
{
    sample->flags = 0;
    sample->register_mask = 0;
    sample->stack = (struct sp_bytes){0};
    sample->kernel_chain = sample->user_chain = NULL;
    sample->kernel_chain_length = sample->user_chain_length = 0;
    sample->heap_address = sample->heap_size = 0;
}

static void take_ip(uint16_t misc, uint64_t ip, struct sp_sample_record *sample)
{
    unsigned mode = misc & PERF_RECORD_MISC_CPUMODE_MASK;
    if (mode != PERF_RECORD_MISC_USER && mode != PERF_RECORD_MISC_CPUMODE_UNKNOWN)
        sample->flags |= SP_SAMPLE_IN_KERNEL;
    /* A guest's or a hypervisor's address would get a name from the wrong kernel. */
    sample->ip = mode > PERF_RECORD_MISC_USER ? 0 : ip;
}

void sp_perf_sample_parse(const struct sp_perf_layout *layout, uint16_t misc,
                          struct sp_cursor *body, struct sp_record *record,
                          struct sp_perf_counters *counters)
{
    struct sp_sample_record *sample = &record->sample;
    uint64_t type = layout->sample_type;
    record->type = SP_RECORD_SAMPLE;
    sample->event = layout->event;
    clear(sample);

    sp_perf_field(layout, PERF_SAMPLE_IDENTIFIER, body);
    take_ip(misc, sp_perf_field(layout, PERF_SAMPLE_IP, body), sample);
    sp_perf_take_task(sp_perf_field(layout, PERF_SAMPLE_TID, body), record);
    record->time_ns = sp_perf_field(layout, PERF_SAMPLE_TIME, body);
    sp_perf_field(layout, PERF_SAMPLE_ADDR, body);
    sp_perf_field(layout, PERF_SAMPLE_ID, body);
    sp_perf_field(layout, PERF_SAMPLE_STREAM_ID, body);
    sample->cpu = sp_perf_take_cpu(layout, body);
    sample->weight = type & PERF_SAMPLE_PERIOD ? sp_cursor_u64(body) : layout->period;
    if (type & PERF_SAMPLE_READ)
        sp_perf_take_counters(layout->read_format, body, counters);
    if (type & PERF_SAMPLE_CALLCHAIN)
        take_chain(body, sample);
    if (type & PERF_SAMPLE_RAW)
        sp_cursor_take(body, ((uint64_t)sp_cursor_u32(body) + 3) / 8 * 8 + 4);
    if (type & PERF_SAMPLE_BRANCH_STACK)
        skip_branches(layout->branch_sample_type, body);
    if (type & PERF_SAMPLE_REGS_USER)
        take_registers(layout, body, sample);
    if (type & PERF_SAMPLE_STACK_USER)
        take_stack(layout->arch, body, sample);
    /* The fields that follow say nothing about the stack. */
}
