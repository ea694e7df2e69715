/* Who has been seen to call each Go function, at each depth.
 *
 * A sighting is of another moment than the sample in question, so it is trusted in two cases only:
 * the place has had no other caller, or the sightings on both sides of the sample agree. The second
 * rule fails for callers that take turns quickly. So it is tried on the sightings themselves: each
 * is left out in turn, and must be what its neighbours say. */
#pragma once

#include "analyze/goroutine/reads.h"
#include "formats/base/map.h"

/* How near to a moment the sightings on its two sides are. */
enum sp_go_nearness {
    SP_GO_BOTH_NEAR,
    SP_GO_ONE_NEAR,
    SP_GO_NEITHER_NEAR,
    SP_GO_NEARNESS_COUNT,
};

/* Of sightings whose neighbours agreed. */
struct sp_go_trials {
    uint32_t all, wrong;
};

/* A function whose return address lies at one depth. */
struct sp_go_stack_place {
    SP_VECTOR(uint32_t) callers; /* their sites */
    uint64_t moments;            /* sightings that are near each other count as one */
    struct sp_go_moment last_moment;
    struct sp_go_trials trials[SP_GO_NEARNESS_COUNT];
};

struct sp_go_sighting {
    uint64_t place; /* its key */
    struct sp_go_moment moment;
    uint32_t caller;
};

/* Zeroed, it is empty. */
struct sp_go_evidence {
    struct sp_map places;
    SP_VECTOR(struct sp_go_sighting) sightings; /* of one batch */
};

void sp_go_evidence_free(struct sp_go_evidence *evidence);

/* A batch's sightings come between these two calls, and its questions after them. */
void sp_go_evidence_begin(struct sp_go_evidence *evidence);
void sp_go_evidence_end(struct sp_go_evidence *evidence);

/* `function` was seen to return to `caller`. It is any number that stands for one. */
SP_MUST_CHECK struct sp_error *sp_go_evidence_add(struct sp_go_evidence *evidence,
                                                  uint64_t function, struct sp_go_frame caller,
                                                  struct sp_go_moment moment);

/* NULL if it was never seen. */
const struct sp_go_stack_place *sp_go_place_at(const struct sp_go_evidence *evidence,
                                               uint64_t function, uint32_t depth);

/* Whether it was seen so often that any other caller must be rare. */
bool sp_go_has_all_callers(const struct sp_go_stack_place *place);

/* The site that called the function at that moment; 0 if the evidence does not tell. */
uint32_t sp_go_caller_at(const struct sp_go_evidence *evidence, uint64_t function, uint32_t depth,
                         struct sp_go_moment moment);
