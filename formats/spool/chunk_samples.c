#include "formats/spool/chunk_samples.h"

#include "formats/spool/layout.h"

struct sp_chunk_samples sp_chunk_samples_start(const struct sp_chunk *chunk,
                                               struct sp_sample_codec *codec)
{
    const struct sp_buffer *records = &chunk->sections[SP_SECTION_RECORDS];
    const struct sp_buffer *literals = &chunk->sections[SP_SECTION_LITERALS];
    sp_sample_codec_reset(codec);
    return (struct sp_chunk_samples){sp_cursor_over(records->data, records->size),
                                     sp_cursor_over(literals->data, literals->size)};
}

struct sp_error *sp_chunk_samples_next(struct sp_chunk_samples *samples,
                                       struct sp_sample_codec *codec,
                                       struct sp_sample_record *sample, bool *found)
{
    *found = false;
    while (sp_cursor_left(&samples->records)) {
        uint64_t type = sp_cursor_varint(&samples->records) >> 1;
        struct sp_cursor body =
            sp_cursor_slice(&samples->records, sp_cursor_varint(&samples->records));
        if (type != SP_RECORD_SAMPLE)
            continue;
        struct sp_record start;
        uint64_t time_ns = 0;
        sp_record_take_start(&body, &time_ns, &start);
        SP_TRY(sp_sample_decode(codec, &body, &samples->literals, sample));
        if (body.failed)
            sp_cursor_fail(&samples->records);
        *found = !body.failed;
        break;
    }
    return NULL;
}
