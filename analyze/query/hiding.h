/* Removing frames from stacks: --hide, --hide-module, --mine, --no-inlines and --fold-recursion.
 *
 * Stacks are edited once, as they are loaded, so no report or export knows of it. The cost of a
 * removed frame falls to the nearest caller that is left. Whether a frame is hidden depends on the
 * frame alone, and is decided once, in `hides_frame`. Recursion is folded in what remains. */
#pragma once

#include "analyze/query/filter.h"
#include "formats/profile/profile.h"

struct sp_hiding;

/* It may add the function [hidden] to the profile. Both arguments outlive the result. */
SP_MUST_CHECK struct sp_error *sp_hiding_create(struct sp_profile *profile,
                                                const struct sp_frame_filter *filter,
                                                struct sp_hiding **hiding);
void sp_hiding_destroy(struct sp_hiding *hiding);
SP_DEFINE_AUTO(struct sp_hiding, sp_hiding_destroy)

/* Call it once, when the profile's frames are loaded and before any stack is edited. */
SP_MUST_CHECK struct sp_error *sp_hiding_judge_frames(struct sp_hiding *hiding);

/* Edits a stack, leaf first, and never leaves it empty. An inlined frame that loses the frame it
 * was inlined into is replaced by a copy that says so, which is added to the profile. */
SP_MUST_CHECK struct sp_error *sp_hiding_edit(struct sp_hiding *hiding, uint32_t *frame_ids,
                                              uint32_t *depth);

/* Whether it may remove frames other than inlined ones, so that no stored total holds. */
bool sp_hiding_changes_totals(const struct sp_hiding *hiding);

/* Whether each option found anything. The last is known once the frames are judged. */
struct sp_hiding_matches {
    bool modules, functions, own_code;
};
struct sp_hiding_matches sp_hiding_matches_of(const struct sp_hiding *hiding);
