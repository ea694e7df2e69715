#include "formats/perf_data/sample_parts.h"

#include "formats/perf_event/sample.h"

struct sp_bytes sp_perf_take_addresses(struct sp_cursor *cursor)
{
    uint64_t count = sp_cursor_u64(cursor);
    uint64_t size = SP_MIN(count, UINT32_MAX) * sizeof(uint64_t);
    const uint8_t *words = sp_cursor_take(cursor, size);
    return (struct sp_bytes){words, words ? size : 0};
}

struct sp_bytes sp_perf_user_addresses(struct sp_bytes chain)
{
    struct sp_cursor words = sp_cursor_over(chain.data, chain.size);
    if (sp_cursor_u64(&words) == PERF_CONTEXT_USER)
        chain = (struct sp_bytes){chain.data + words.offset, sp_cursor_left(&words)};
    chain.size = SP_MIN(chain.size, SP_MAX_CHAIN_LENGTH * sizeof(uint64_t));
    return chain;
}

struct sp_perf_sample_parts sp_perf_sample_parts_of(const struct sp_perf_layout *layout,
                                                    struct sp_bytes record)
{
    const uint64_t words_in_front = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID |
                                    PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR | PERF_SAMPLE_ID |
                                    PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD;
    struct sp_perf_sample_parts parts = {0};
    struct sp_cursor body = sp_cursor_over(record.data, record.size);
    sp_perf_take_header(&body);
    sp_cursor_take(&body,
                   __builtin_popcountll(layout->sample_type & words_in_front) * sizeof(uint64_t));
    if (layout->sample_type & PERF_SAMPLE_READ)
        sp_perf_take_counters(layout->read_format, &body, NULL);
    if (layout->sample_type & PERF_SAMPLE_CALLCHAIN)
        parts.chain = sp_perf_take_addresses(&body);
    if (layout->sample_type & PERF_SAMPLE_RAW) {
        uint32_t size = sp_cursor_u32(&body);
        parts.raw.data = sp_cursor_take(&body, size);
        parts.raw.size = parts.raw.data ? size : 0;
    }
    return parts;
}
