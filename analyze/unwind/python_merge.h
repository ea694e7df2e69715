/* Puts a sample's Python frames among its native ones.
 *
 * Each call of the interpreter's loop runs some Python frames, and leaves an entry on the C stack.
 * The native frame that holds the entry's address is that call, and they become its callees. This
 * needs no symbols, and does not care how the compiler has split or inlined the loop. */
#pragma once

#include "analyze/unwind/unwinder.h"
#include "formats/spool/python_frames.h"

/* In a walk, a number with this bit is no site's, but the index of a Python frame in a list. */
#define SP_PYTHON_SITE (UINT32_C(1) << 30)

/* A frame with the code SP_PYTHON_ENTRY stands for all of a sample's, which are missing. */
typedef SP_VECTOR(struct sp_python_frame) sp_python_frame_list;

/* Changes the walk of a sample that has these `frames`, and appends them to `list`. The walk's
 * stack pointers then no longer match it. Without `keeps_interpreter`, the interpreter's own frames
 * are left out. */
SP_MUST_CHECK struct sp_error *sp_python_merge(const struct sp_site_table *sites,
                                               struct sp_bytes frames, bool keeps_interpreter,
                                               struct sp_walk *walk, sp_python_frame_list *list);
