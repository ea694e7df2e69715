#include "recorder/capture/python_codes.h"

#include "formats/spool/layout.h"
#include "formats/spool/python_frames.h"

enum {
    /* A program can generate code without end. */
    MOST_CONTENT_BYTES = 64 << 20,
    MOST_IDS_OF_A_PROCESS = 1 << 20,
};

void sp_python_codes_forget_process(struct sp_python_codes *codes, uint32_t pid)
{
    SP_AUTO_FREE struct sp_map *numbers = sp_map_pointer(&codes->processes, pid);
    if (!numbers)
        return;
    sp_map_free(numbers);
    sp_map_remove(&codes->processes, pid);
}

void sp_python_codes_free(struct sp_python_codes *codes)
{
    for (struct sp_map_entry *entry; (entry = sp_map_next(&codes->processes, NULL));)
        sp_python_codes_forget_process(codes, (uint32_t)entry->key);
    sp_map_free(&codes->processes);
    sp_map_free(&codes->stated);
    sp_interner_free(&codes->contents);
    sp_buffer_free(&codes->scratch);
    sp_buffer_free(&codes->frames);
}

struct sp_error *sp_python_codes_add(struct sp_python_codes *codes, uint32_t pid,
                                     const struct sp_python_code_record *code)
{
    struct sp_map *numbers = sp_map_pointer(&codes->processes, pid);
    if (!numbers) {
        SP_AUTO_FREE struct sp_map *new = calloc(1, sizeof *new);
        SP_TRY_ALLOC(new);
        SP_TRY(sp_map_set_pointer(&codes->processes, pid, new));
        numbers = SP_TAKE(new);
    }
    if (codes->content_bytes > MOST_CONTENT_BYTES || numbers->count >= MOST_IDS_OF_A_PROCESS)
        return NULL;
    struct sp_record record = {.type = SP_RECORD_PYTHON_CODE, .python_code = *code};
    record.python_code.id = 0;
    codes->scratch.size = 0;
    sp_record_put_fields(&record, &codes->scratch);
    SP_TRY(sp_buffer_check(&codes->scratch));
    size_t known = codes->contents.keys.count;
    uint32_t index;
    SP_TRY(sp_intern(&codes->contents, codes->scratch.data, codes->scratch.size, &index));
    if (index == known)
        codes->content_bytes += codes->scratch.size;
    return sp_map_set(numbers, code->id, index + 1);
}

/* 0 if it is not known. */
static uint64_t number_of(const struct sp_python_codes *codes, uint32_t pid, uint64_t id)
{
    const struct sp_map *numbers = sp_map_pointer(&codes->processes, pid);
    const struct sp_map_entry *entry = numbers ? sp_map_find(numbers, id) : NULL;
    return entry ? entry->value : 0;
}

bool sp_python_codes_has(const struct sp_python_codes *codes, uint32_t pid, uint64_t id)
{
    return number_of(codes, pid, id) != 0;
}

struct sp_error *sp_python_codes_number(struct sp_python_codes *codes, struct sp_record *sample)
{
    struct sp_cursor frames = sp_cursor_at(sample->sample.python_frames, 0);
    struct sp_buffer *numbered = &codes->frames;
    numbered->size = 0;
    sp_buffer_byte(numbered, sp_cursor_u8(&frames));
    for (struct sp_python_frame frame; sp_python_next_frame(&frames, &frame);) {
        uint64_t number = number_of(codes, sample->pid, frame.code);
        if (frame.code == SP_PYTHON_ENTRY)
            number = SP_PYTHON_ENTRY;
        else if (!number)
            number = UINT32_MAX; /* which no code object has */
        sp_buffer_varint(numbered, number);
        sp_buffer_varint(numbered, frame.place);
    }
    sample->sample.python_frames =
        (struct sp_bytes){numbered->data, SP_MIN(numbered->size, SP_MAX_PYTHON_FRAME_BYTES)};
    return sp_buffer_check(numbered);
}

struct sp_error *sp_python_codes_state(struct sp_python_codes *codes, struct sp_bytes frames,
                                       struct sp_sink *sink)
{
    struct sp_cursor cursor = sp_cursor_at(frames, 1);
    for (struct sp_python_frame frame; sp_python_next_frame(&cursor, &frame);) {
        if (frame.code - 1 >= codes->contents.keys.count || sp_map_find(&codes->stated, frame.code))
            continue;
        SP_TRY(sp_map_set(&codes->stated, frame.code, 1));
        struct sp_cursor fields = sp_cursor_at(codes->contents.keys.items[frame.code - 1], 0);
        struct sp_record record = {.type = SP_RECORD_PYTHON_CODE};
        sp_record_take_fields(&fields, &record);
        record.python_code.id = frame.code;
        SP_TRY(sink->take(sink, &record));
    }
    return NULL;
}
