#include "analyze/store/stack_text.h"

#include "analyze/store/store.h"

enum {
    USUAL_WIDTH = 8 /* or less */
};
_Static_assert(SP_WIDEST_FRAME - 2 + USUAL_WIDTH <= sizeof(struct sp_spelled_frame),
               "a copy of the usual width stays within the frame");

struct sp_spelled_frame sp_spell_frame(uint32_t frame_id, uint32_t function_id)
{
    struct sp_spelled_frame frame = {.function_id = function_id};
    uint64_t rest = 2 * (uint64_t)frame_id;
    for (size_t i = SP_WIDEST_FRAME; i > 0; i--) {
        frame.digits[i - 1] = (char)('0' + rest % 10);
        rest /= 10;
    }
    return frame;
}

void sp_stack_speller_free(struct sp_stack_speller *speller)
{
    sp_vector_free(&speller->last_stack_of_function);
    sp_buffer_free(&speller->text);
}

/* It depends on the stack alone, and not on how many frames the database had at the time. */
static size_t width_for(const sp_frame_list *frame_ids)
{
    uint32_t largest = 0;
    for (size_t i = 0; i < frame_ids->count; i++)
        largest = SP_MAX(largest, frame_ids->items[i]);
    size_t width = 1;
    for (uint64_t rest = 2 * (uint64_t)largest; rest >= 10; rest /= 10)
        width++;
    return width;
}

struct sp_error *sp_spell_stack(struct sp_stack_speller *speller, uint32_t stack_id,
                                const sp_frame_list *frame_ids, const uint32_t *indexes,
                                const struct sp_spelled_frame *frames, size_t last_function_id,
                                struct sp_stack_row *row)
{
    if (last_function_id >= speller->last_stack_of_function.count)
        SP_TRY(sp_vector_resize(&speller->last_stack_of_function, last_function_id + 1));
    uint32_t *last_stack_of = speller->last_stack_of_function.items;
    size_t depth = frame_ids->count;
    size_t width = width_for(frame_ids);
    uint8_t *text = sp_buffer_room(&speller->text, depth * width + SP_WIDEST_FRAME);
    SP_TRY_ALLOC(text);

    /* A copy of fixed size is quicker. The next frame overwrites what is too much. */
    for (size_t i = 0; i < depth; i++) {
        const struct sp_spelled_frame *frame = &frames[indexes[i]];
        uint8_t *out = text + i * width;
        if (width >= 2 && width <= USUAL_WIDTH)
            memcpy(out, (const char *)frame + SP_WIDEST_FRAME - width, USUAL_WIDTH);
        else
            memcpy(out, frame->digits + SP_WIDEST_FRAME - width, width);
        uint8_t repeated = last_stack_of[frame->function_id] == stack_id ? 1 : 0;
        out[width - 1] = (uint8_t)(frame->digits[SP_WIDEST_FRAME - 1] + repeated);
        last_stack_of[frame->function_id] = stack_id;
    }
    *row = (struct sp_stack_row){.stack_id = stack_id,
                                 .leaf_frame_id = frame_ids->items[0],
                                 .frame_count = (int64_t)depth,
                                 .width = (int64_t)width,
                                 .frames = {text, depth * width}};
    return NULL;
}

struct sp_error *sp_parse_stack(const struct sp_stack_row *row, size_t last_frame_id,
                                sp_frame_list *frame_ids)
{
    size_t width = (size_t)row->width;
    if (width < 1 || width > SP_WIDEST_FRAME || !row->frames.size || row->frames.size % width)
        return sp_store_damage(SP_TABLE_STACKS);
    frame_ids->count = 0;
    for (size_t start = 0; start < row->frames.size; start += width) {
        uint64_t number = 0;
        for (size_t i = 0; i < width; i++)
            number = number * 10 + (uint8_t)(row->frames.data[start + i] - '0');
        if (number / 2 < 1 || number / 2 > last_frame_id)
            return sp_store_damage(SP_TABLE_STACKS);
        SP_TRY(sp_vector_push(frame_ids, (uint32_t)(number / 2)));
    }
    return NULL;
}
