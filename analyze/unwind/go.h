/* Go's runtime moves between a goroutine's stack and its thread's, and its CFI does not say where.
 * C code that Go calls runs on the thread's stack, so the copy holds none of its Go callers. But Go
 * keeps frame pointers, and the kernel's chain follows them from one stack to the other. Where the
 * C code breaks that chain, the recorder reads the goroutine's stack after the sample. */
#pragma once

#include "analyze/unwind/unwinder.h"

/* What replaces the rule of one of the runtime's functions; SP_RULE_NONE for any other. */
enum sp_rule_kind sp_go_rule_kind(const char *function);

/* `return_address` is from the first frame record above runtime.asmcgocall. That may be the record
 * of its caller, as it has none of its own before Go 1.21, nor at its start and end. `*skipped` is
 * then the caller's site, and otherwise NULL. Without `*fits`, the record belongs to neither. */
SP_MUST_CHECK struct sp_error *sp_go_skipped_caller(const struct sp_address_space *space,
                                                    uint64_t return_address,
                                                    const struct sp_site **skipped, bool *fits);

/* `walk` ends at runtime.asmcgocall. `far_walk` gets its frames and any of the goroutine's that the
 * recorder read, or the depth 0 without a far stack. These are only candidates: see recovery.h. Go
 * moves its stacks, so from runtime.asmcgocall on, `stack_pointers` holds other numbers that tell
 * the frames apart. */
SP_MUST_CHECK struct sp_error *sp_go_walk_far(const struct sp_address_space *space,
                                              const struct sp_sample_record *sample,
                                              const struct sp_walk *walk, struct sp_walk *far_walk);
