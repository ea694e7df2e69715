#include "formats/text_profile/named_frames.h"

struct sp_error *sp_number_frame(struct sp_frame_numbering *numbering,
                                 struct sp_named_frame_record frame, struct sp_sink *sink,
                                 uint32_t *number)
{
    struct sp_buffer *key = &numbering->key;
    const char **texts[] = {&frame.function, &frame.module, &frame.function_file, &frame.file};
    key->size = 0;
    sp_buffer_varint(key, frame.line);
    sp_buffer_varint(key, frame.flags);
    for (size_t i = 0; i < SP_COUNT_OF(texts); i++) {
        if (!*texts[i])
            *texts[i] = "";
        size_t length = strlen(*texts[i]);
        if (length > SP_MAX_STRING_LENGTH)
            return sp_error_bad_data("a name is longer than the limit of %d bytes",
                                     SP_MAX_STRING_LENGTH);
        sp_buffer_append(key, *texts[i], length + 1);
    }
    SP_TRY(sp_buffer_check(key));

    size_t known = numbering->frames.keys.count;
    SP_TRY(sp_intern(&numbering->frames, key->data, key->size, number));
    if (*number < known)
        return NULL;
    if (*number >= SP_MAX_NAMED_FRAMES)
        return sp_error_bad_data("there are more distinct frames than the limit of %d",
                                 SP_MAX_NAMED_FRAMES);
    frame.id = *number;
    const struct sp_record record = {.type = SP_RECORD_NAMED_FRAME, .named_frame = frame};
    return sink->take(sink, &record);
}

void sp_frame_numbering_free(struct sp_frame_numbering *numbering)
{
    sp_interner_free(&numbering->frames);
    sp_buffer_free(&numbering->key);
}
