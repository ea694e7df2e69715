/* Recovers the Go callers of C code that has hidden the way to them.
 *
 * Such a sample shows two things: the function of C, and the depth of the goroutine's stack. The
 * first gives the Go function that cgo made for it, and the second where that function's return
 * address lies. From there on, each caller is the one that was seen at that place: in the
 * recorder's reads of the goroutine, and in the samples whose stacks are whole.
 *
 * Many calls are sampled too seldom for one batch to tell. So the evidence grows over the batches
 * of an input, which come in order. */
#pragma once

#include "analyze/goroutine/reads.h"
#include "analyze/unwind/recovery.h"

/* These are added to a site's number, where several calls of one function are possible. The frame
 * has no line and no address. With the second it also lacks the functions that are inlined in it.
 */
#define SP_SITE_WITHOUT_LINE (UINT32_C(1) << 28)
#define SP_SITE_WITHOUT_INLINED (UINT32_C(1) << 27)

/* It serves one thread. */
struct sp_go_callers;

SP_MUST_CHECK struct sp_error *sp_go_callers_create(struct sp_site_table *sites,
                                                    struct sp_go_callers **callers);
void sp_go_callers_destroy(struct sp_go_callers *callers);

/* For each batch, call these three in turn: the second for each whole stack, leaf first. */
SP_MUST_CHECK struct sp_error *sp_go_callers_begin(struct sp_go_callers *callers,
                                                   const struct sp_go_reads *reads);
SP_MUST_CHECK struct sp_error *sp_go_callers_add_stack(struct sp_go_callers *callers,
                                                       struct sp_go_moment moment,
                                                       const uint32_t *sites, size_t depth);
SP_MUST_CHECK struct sp_error *sp_go_callers_recover(struct sp_go_callers *callers,
                                                     const struct sp_go_reads *reads,
                                                     struct sp_recovered_stacks *recovered);
