/* Where in the user's program a stack is. Every wait ends in the scheduler, by way of libc, so a
 * report on waits speaks of the call site instead: the innermost frame of the user's own code. In
 * a program that has none, such as a distribution's server, it is the innermost frame outside the
 * kernel and the C library. */
#pragma once

#include "formats/base/interner.h"
#include "formats/profile/totals.h"

struct sp_call_sites {
    const struct sp_profile *profile;
    SP_VECTOR(uint8_t) frame_ranks;
    SP_VECTOR(uint32_t) depths; /* by stack: the site's depth plus 1, or 0 until it is needed */
    struct sp_interner paths;
    struct sp_interner path_keys;
    SP_VECTOR(uint32_t) path_numbers; /* by key */
};

/* The profile's stacks must be loaded. */
SP_MUST_CHECK struct sp_error *sp_call_sites_init(struct sp_call_sites *sites,
                                                  const struct sp_profile *profile);
void sp_call_sites_free(struct sp_call_sites *sites);
#define SP_AUTO_CALL_SITES __attribute__((cleanup(sp_call_sites_free)))

uint32_t sp_call_site_depth(struct sp_call_sites *sites, uint32_t stack_id);
const struct sp_profile_frame *sp_call_site(struct sp_call_sites *sites, uint32_t stack_id);

/* Whether the frame at this depth is as much the user's as the site is. */
bool sp_is_like_call_site(struct sp_call_sites *sites, uint32_t stack_id, uint32_t depth);

/* The library function that the site calls, such as pthread_mutex_lock; NULL if there is none. */
const char *sp_called_from_site(struct sp_call_sites *sites, uint32_t stack_id);

/* Whether a function between the kernel and the site has `word` in its name, in any case. */
bool sp_site_calls_through(struct sp_call_sites *sites, uint32_t stack_id, const char *word);

/* "site < its caller < ...", with at most `length` functions. Callers without a name are left out.
 * Equal texts have one address, and last as long as `sites`. */
SP_MUST_CHECK struct sp_error *sp_call_path(struct sp_call_sites *sites, uint32_t stack_id,
                                            uint32_t length, const char **path);

/* The selected samples' stacks and their weights, where a wait for something ends at its call site,
 * and one for a CPU where the kernel was entered. The stacks have ids of their own, so samples
 * cannot be read through this profile. */
struct sp_cut_profile {
    struct sp_profile profile;
    struct sp_stack_weight *weights; /* by stack */
};

/* `cut` starts zeroed. */
SP_MUST_CHECK struct sp_error *sp_cut_at_call_sites(const struct sp_profile *profile,
                                                    struct sp_cut_profile *cut);
void sp_cut_profile_free(struct sp_cut_profile *cut);
#define SP_AUTO_CUT_PROFILE __attribute__((cleanup(sp_cut_profile_free)))

/* The frame at which the sample's stack ends, once it is cut in that way. */
const struct sp_profile_frame *sp_charged_frame(struct sp_call_sites *sites,
                                                const struct sp_profile_sample *sample);
