/* Asks libdw for the CFI row of an address, and compiles it. */
#pragma once

#include "analyze/unwind/rule.h"
#include "formats/base/arena.h"

/* `rule->kind` is SP_RULE_NONE where `cfi`, which may be NULL, has no row. A general rule is put in
 * `storage`, and does not need `cfi` afterwards. */
SP_MUST_CHECK struct sp_error *sp_cfi_compile(Dwarf_CFI *cfi, uint64_t address,
                                              const struct sp_architecture *architecture,
                                              struct sp_arena *storage, struct sp_rule *rule);
