/* Go's runtime moves between a goroutine's stack and its thread's, and its CFI does not say where.
 * C code that Go calls runs on the thread's stack, as does the garbage collector, so the copy holds
 * none of their Go callers. But Go keeps frame pointers, and the kernel's chain follows them from
 * one stack to the other. Where the C code breaks that chain, analyze/goroutine finds them. */
#pragma once

#include "analyze/unwind/unwinder.h"

/* What replaces the rule of one of the runtime's functions; SP_RULE_NONE for any other.
 * `is_calling` says that the site is inside a call. */
enum sp_rule_kind sp_go_rule_kind(const char *function, bool is_calling);

static inline bool sp_go_leaves_goroutine(const struct sp_site *site)
{
    return site->rule->kind == SP_RULE_GO_CALLS_C || site->rule->kind == SP_RULE_GO_SYSTEM_STACK;
}

/* `walk` has reached a function that leaves the goroutine's stack, and `return_address` is from the
 * first frame record above that. It may be the record of its caller, as runtime.asmcgocall and
 * runtime.systemstack have none of their own before Go 1.21, nor at their start and end. `*skipped`
 * is then the caller's site, and otherwise NULL. Without `*fits`, the record belongs to neither. */
SP_MUST_CHECK struct sp_error *sp_go_skipped_caller(const struct sp_address_space *space,
                                                    const struct sp_walk *walk,
                                                    uint64_t return_address,
                                                    const struct sp_site **skipped, bool *fits);

/* Whether a call of runtime.asmcgocall returns to the address. */
SP_MUST_CHECK struct sp_error *sp_go_returns_from_c(const struct sp_address_space *space,
                                                    uint64_t return_address, bool *returns);
