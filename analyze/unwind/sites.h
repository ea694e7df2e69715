/* A site is a code address that stacks pass through, with all that is known of it: above all its
 * compiled rule for finding the caller. A site in a file is shared by every process that maps the
 * file, and none ever changes.
 *
 * All threads share one table of sites, which fills as addresses are met. Each thread has a cache
 * of its own in front of it, and so seldom takes the table's lock. */
#pragma once

#include "analyze/disassemble/frame_search.h"
#include "analyze/process/snapshot.h"
#include "analyze/unwind/rule.h"

/* What a return address leads to, which tells a real one from a planted or a stray one. */
enum sp_return_kind {
    SP_RETURN_AFTER_CALL, /* or the code cannot be read */
    SP_RETURN_FROM_SIGNAL,
    SP_RETURN_FROM_COROUTINE,
    SP_RETURN_ELSEWHERE,
};

/* Generated code, as its runtime has described it. */
struct sp_generated_name {
    const char *function, *file; /* the file may be NULL */
    uint32_t line;
    uint64_t code_size;
};

struct sp_site {
    const struct sp_rule *rule; /* most sites share theirs with many */
    uint32_t number;            /* dense, from 1, in no particular order */
    uint8_t return_kind;        /* of the address after this one */
    bool in_signal_return : 1, near_entry : 1, is_agent : 1, is_jit : 1, is_go : 1;
    /* For a file, as addr2line takes it. For generated code, the address at run time. */
    uint64_t address;
    const struct sp_binary *binary;
    const struct sp_generated_name *generated; /* NULL in a file, and without a name */
};

struct sp_site_table;

/* A binary is opened when the first of its addresses is met. */
SP_MUST_CHECK struct sp_error *sp_site_table_create(struct sp_binaries *binaries,
                                                    struct sp_site_table **table);
void sp_site_table_destroy(struct sp_site_table *table);
const struct sp_site *sp_site_numbered(const struct sp_site_table *table, uint32_t number);

/* Nearly every rule needs only the stack pointer and the frame pointer. */
enum sp_short_rule_kind {
    SP_SHORT_RULE_NONE, /* the site's whole rule is needed */
    SP_SHORT_RULE_FROM_SP,
    SP_SHORT_RULE_FROM_FP,
    SP_SHORT_RULE_OUTERMOST,
};

/* Half a cache line, with all that a step through ordinary code reads. */
struct sp_cached_site {
    uint64_t address, layout;
    uint32_t number;
    int32_t cfa_offset;
    int16_t return_offset, fp_offset; /* as in struct sp_rule */
    uint8_t kind;                     /* enum sp_short_rule_kind */
    bool follows_call;
};

/* An answer of sp_go_skipped_caller, under the numbers of the sites that it was asked about. */
struct sp_cached_go_call {
    uint32_t switcher, callee, caller;
    uint32_t skipped;
    bool fits;
};

enum {
    SP_SITE_CACHE_BITS = 15,
    SP_CACHED_GO_CALLS = 509,
};

/* Zeroed but for `table`, it is empty. It serves one thread. */
struct sp_unwind_cache {
    struct sp_cached_site sites[1 << SP_SITE_CACHE_BITS];
    struct sp_cached_go_call go_calls[SP_CACHED_GO_CALLS];
    struct sp_site_table *table;
};

/* The code of one process at one moment. */
struct sp_address_space {
    const struct sp_process_snapshot *process;
    uint64_t time_ns;
    struct sp_unwind_cache *cache;
};

/* Removes the signature of a return address. On aarch64 it starts where the kernel's addresses end,
 * which may be anywhere from bit 36 to bit 52. No code lies above the last mapping, so a mask that
 * covers that one is right for any kernel. */
static inline uint64_t sp_code_address_mask(const struct sp_address_space *space)
{
    const uint64_t narrowest = (UINT64_C(1) << 36) - 1;
    const struct sp_range_map *mappings = &space->process->mappings;
    if (space->process->arch != SP_ARCH_AARCH64 || !mappings->ranges.count)
        return UINT64_MAX;
    uint64_t highest = mappings->ranges.items[mappings->ranges.count - 1].end - 1;
    return UINT64_MAX >> __builtin_clzll(highest | narrowest);
}

static inline struct sp_cached_site *sp_cache_slot(struct sp_unwind_cache *cache, uint64_t address)
{
    return &cache->sites[address * 0x9e3779b97f4a7c15 >> (64 - SP_SITE_CACHE_BITS)];
}

/* `*site` is NULL if no code is mapped at the address. A site in a file that can be read is in the
 * cache afterwards. */
SP_MUST_CHECK struct sp_error *sp_site_at(const struct sp_address_space *space, uint64_t address,
                                          const struct sp_site **site);

/* NULL if the site's code cannot be read, or is of a kind that cannot be unwound. */
const struct sp_architecture *sp_site_architecture(const struct sp_site *site);
const struct sp_architecture *sp_architecture_of(enum sp_arch arch);

/* Reads up to `before` bytes below `address` and `after` bytes from it on, into `buffer`. */
struct sp_code sp_site_code(const struct sp_site *site, uint64_t address, size_t before,
                            size_t after, uint8_t *buffer);

/* The call that the site seems to be inside. Its code can be read. `*target` is 0 unless the call
 * is direct. */
enum sp_call_kind sp_site_call(const struct sp_site *site, uint64_t *target);

/* Whether the site is inside a direct call of code in its own file. `*target` is then set. */
bool sp_site_calls_directly(const struct sp_site *site, uint64_t *target);

/* What the instructions say of a site that has no CFI. */
struct sp_site_frame {
    const struct sp_found_frame *found;
    struct sp_routine routine;
};

/* For a site in a file. `exact` says that it is a PC, and not the inside of a call. The first call
 * for a file is slow. */
SP_MUST_CHECK struct sp_error *sp_site_read_frame(struct sp_site_table *table,
                                                  const struct sp_site *site, bool exact,
                                                  const struct sp_site_frame **frame);

struct sp_go_function {
    uint64_t start;
    uint32_t frame_size; /* at the site, with the return address; 0 if it is not known */
};

/* For a site in Go code on x86-64. It reads no instructions, and so is quick. */
SP_MUST_CHECK struct sp_error *sp_site_go_function(struct sp_site_table *table,
                                                   const struct sp_site *site,
                                                   struct sp_go_function *function);
