/* The fixed-width text in which _stacks holds a stack's frames. schema/tables.sql describes it. */
#pragma once

#include "analyze/store/rows.h"
#include "formats/base/vector.h"

typedef SP_VECTOR(uint32_t) sp_frame_list;

enum {
    SP_WIDEST_FRAME = 10
};

/* A frame, spelled once for all the stacks that it is in. */
struct sp_spelled_frame {
    char digits[SP_WIDEST_FRAME]; /* of twice its id */
    uint32_t function_id;
};

struct sp_spelled_frame sp_spell_frame(uint32_t frame_id, uint32_t function_id);

/* Zeroed, it is ready. */
struct sp_stack_speller {
    SP_VECTOR(uint32_t) last_stack_of_function;
    struct sp_buffer text;
};

void sp_stack_speller_free(struct sp_stack_speller *speller);

/* `indexes` says where each of `frame_ids` is in `frames`, whose function ids are at most
 * `last_function_id`. The row's text is valid until the next call. */
SP_MUST_CHECK struct sp_error *sp_spell_stack(struct sp_stack_speller *speller, uint32_t stack_id,
                                              const sp_frame_list *frame_ids,
                                              const uint32_t *indexes,
                                              const struct sp_spelled_frame *frames,
                                              size_t last_function_id, struct sp_stack_row *row);

/* Replaces `frame_ids` by those of a stored stack, which is not trusted. */
SP_MUST_CHECK struct sp_error *sp_parse_stack(const struct sp_stack_row *row, size_t last_frame_id,
                                              sp_frame_list *frame_ids);
