/* What argument values need to know of a function that has code of its own: how it was compiled,
 * and the calls that it makes. Each is read once. For one thread. */
#pragma once

#include "analyze/module/symbol_table.h"
#include "analyze/symbolize/code_index.h"
#include "analyze/values/entry_copies.h"

struct sp_call_site {
    uint64_t return_address; /* 0 for a tail call */
    uint64_t offset;         /* of its entry */
};

struct sp_subprogram {
    struct sp_die die;
    uint64_t entry;
    uint64_t body; /* the first address past the prologue, or 0 if that is not known */
    bool is_optimized;
    bool is_from_llvm, is_rust;
    /* Before version 16, LLVM says that an argument is in the register that it was copied from,
     * even if that was overwritten before the call. */
    bool has_stale_call_values;
    bool lists_all_tail_calls;
    SP_VECTOR(struct sp_call_site) calls;
    /* From its machine code, once a plan has needed that. */
    struct sp_copy_table *copies;
    bool has_no_tail_call;
    uint64_t last_search; /* that has passed through it */
};

struct sp_named_address {
    uint64_t hash, address;
};

/* Set the first two, and zero the rest. */
struct sp_subprograms {
    struct sp_code_index *code;
    const struct sp_symbol_table *symbols;
    struct sp_map by_entry;
    SP_VECTOR(struct sp_named_address) by_name;
    uint64_t searches;
};

void sp_subprograms_free(struct sp_subprograms *subprograms);

/* `*subprogram` is NULL if the place has no function. */
SP_MUST_CHECK struct sp_error *sp_subprogram_at(struct sp_subprograms *subprograms,
                                                const struct sp_code_place *place,
                                                struct sp_subprogram **subprogram);

/* The entry of the call that returns to an address. False if the DWARF does not describe it. */
bool sp_subprogram_call_site(const struct sp_subprogram *subprogram, uint64_t return_address,
                             struct sp_die *site);

/* The name under which the linker knows the function that a call site names, or NULL. */
SP_MUST_CHECK struct sp_error *sp_call_site_callee(const struct sp_die *site, const char **name);

/* Whether tail calls may lead from the subprogram back to itself. If so, its caller's arguments may
 * be those of an earlier call than the one that is running. */
SP_MUST_CHECK struct sp_error *sp_subprogram_may_reenter(struct sp_subprograms *subprograms,
                                                         struct sp_subprogram *subprogram,
                                                         bool *may);
