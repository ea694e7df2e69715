/* What the flame graph page and the SVG flame graph have in common. Both draw the same boxes, so
 * a box's style, the names of missing callers and the title are decided here. */
#pragma once

#include <assert.h>

#include "formats/base/text.h"
#include "formats/profile/profile.h"

/* A box's style is an sp_profile_frame_kind or SP_FLAME_CUT, plus SP_FLAME_INLINED. The page has
 * the same numbers in page/profile.js. */
enum {
    SP_FLAME_CUT = 4,
    SP_FLAME_KIND_MASK = 7,
    SP_FLAME_INLINED = 8,
};

static inline uint32_t sp_flame_style(const struct sp_profile_frame *frame)
{
    if (frame->inlined)
        return frame->kind | SP_FLAME_INLINED;
    return frame->kind;
}

/* A stack that did not reach its root hangs from a box of this name, so that its outermost frame
 * does not pass for one.  */
static inline const char *sp_flame_cut_name(enum sp_profile_unwind unwind)
{
    assert(sp_profile_lacks_callers(unwind));
    switch (unwind) {
    case SP_PROFILE_TRUNCATED:
        return "[truncated]";
    case SP_PROFILE_MISSING_BINARY:
        return "[missing binary]";
    case SP_PROFILE_NO_UNWIND_INFO:
        return "[no unwind info]";
    case SP_PROFILE_BROKEN:
        return "[broken stack]";
    default:
        return "[callers may be missing]";
    }
}

/* The run's command, or what best stands for it. */
static inline const char *sp_flame_title(const struct sp_profile_run *run)
{
    if (run->command && *run->command)
        return run->command;
    if (run->source)
        return sp_base_name(run->source);
    return "profile";
}
