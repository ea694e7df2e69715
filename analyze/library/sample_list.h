/* Takes the rows of an analysis in place of a database, and joins them into samples. It keeps every
 * name, stack and task, and a sample only until it is taken. */
#pragma once

#include "analyze/include/spoolprof/profile.h"
#include "analyze/store/stack_text.h"
#include "analyze/store/store.h"
#include "formats/base/interner.h"
#include "formats/base/map.h"

/* Zeroed, it is ready for sp_sample_list_begin. */
struct sp_sample_list {
    struct sp_row_receiver receiver;
    struct sp_arena kept;                /* all that samples point to */
    struct sp_map by_id[SP_TABLE_COUNT]; /* what is kept of each row */
    sp_frame_list frame_ids;

    SP_VECTOR(struct sp_sample_row) waiting;
    size_t next;           /* of those that wait */
    int64_t last_taken_id; /* no sample up to this one is given again */

    struct sp_interner warning_keys;
    SP_VECTOR(const char *) warnings;
};

/* Prepares for an analysis from the input's start. Samples that were taken stay valid. */
void sp_sample_list_begin(struct sp_sample_list *list);
void sp_sample_list_free(struct sp_sample_list *list);

static inline bool sp_sample_list_is_empty(const struct sp_sample_list *list)
{
    return list->next == list->waiting.count;
}

/* The analysis must be at a checkpoint. */
void sp_sample_list_take(struct sp_sample_list *list, struct sp_sample *sample);

/* Only the first of each kind and subject counts. */
SP_MUST_CHECK struct sp_error *sp_sample_list_warn(struct sp_sample_list *list, const char *kind,
                                                   const char *subject, const char *advice);
