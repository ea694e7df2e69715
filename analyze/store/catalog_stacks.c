/* Writes stacks in the fixed-width form that schema/tables.sql describes. */
#include "analyze/store/catalog.h"

enum {
    SPELLING_SIZE = 16
};

/* Twice a frame's id, right-aligned in the first `width` bytes. */
struct spelling {
    char digits[SPELLING_SIZE - sizeof(uint32_t)];
    uint32_t function_id;
};

static struct sp_error *spell_frames(const struct sp_catalog *catalog, size_t *width,
                                     struct spelling **spellings)
{
    *width = 1;
    for (uint64_t largest = 2 * catalog->frames.count + 1; largest >= 10; largest /= 10)
        ++*width;
    SP_TRY_ALLOC(*spellings = calloc(catalog->frames.count + 1, sizeof **spellings));
    for (size_t id = 1; id <= catalog->frames.count; id++) {
        (*spellings)[id].function_id = catalog->frames.items[id - 1].function_id;
        for (size_t digit = *width, rest = 2 * id; digit--; rest /= 10)
            (*spellings)[id].digits[digit] = (char)('0' + rest % 10);
    }
    return NULL;
}

struct sp_error *sp_catalog_store_stacks(struct sp_catalog *catalog)
{
    size_t width, deepest = 0;
    SP_AUTO_FREE struct spelling *spellings = NULL;
    SP_TRY(spell_frames(catalog, &width, &spellings));
    SP_AUTO_FREE uint32_t *last_stack_of =
        calloc(catalog->functions.keys.count + 1, sizeof *last_stack_of);
    SP_TRY_ALLOC(last_stack_of);
    SP_AUTO_BUFFER struct sp_buffer text = {0};

    for (uint32_t id = (uint32_t)catalog->stored_stacks + 1; id <= catalog->stacks.keys.count;
         id++) {
        size_t count;
        const uint32_t *locations = sp_catalog_stack_locations(catalog, id, &count);
        text.size = 0;
        for (size_t i = 0; i < count; i++) {
            struct sp_frame_span span = catalog->spans.items[locations[i] - 1];
            uint8_t *out = sp_buffer_room(&text, (span.count + 1) * sizeof *spellings);
            SP_TRY_ALLOC(out);
            for (const struct spelling *frame = &spellings[span.first_id],
                                       *end = frame + span.count;
                 frame < end; frame++, out += width) {
                memcpy(out, frame, sizeof *frame);
                out[width - 1] =
                    frame->digits[width - 1] + (last_stack_of[frame->function_id] == id);
                last_stack_of[frame->function_id] = id;
            }
            text.size += span.count * width;
        }
        const struct sp_stack_row row = {id, catalog->spans.items[locations[0] - 1].first_id,
                                         (int64_t)(text.size / width), (int64_t)width,
                                         sp_buffer_string(&text)};
        SP_TRY_ALLOC(row.frames);
        SP_TRY(sp_store_add(catalog->store, SP_TABLE_STACKS, &row));
        deepest = SP_MAX(deepest, text.size / width);
    }
    catalog->stored_stacks = catalog->stacks.keys.count;
    for (int64_t depth = 0; depth < (int64_t)deepest; depth++)
        SP_TRY(sp_store_add(catalog->store, SP_TABLE_DEPTHS, &depth));
    return NULL;
}
