/* A tally is what one event of one run has gained since its rows were last stored: its counts, and
 * the weight of each stack, from which the totals are worked out. */
#pragma once

#include "analyze/store/catalog.h"
#include "analyze/unwind/unwinder.h"

/* A sample's stack, and how it was found. */
struct sp_stack_finding {
    uint32_t stack_id;
    enum sp_ending ending;
    bool guessed, has_few_registers;
    /* Where it depends on the process's runtime; else NULL. */
    const char *advice_on_ending, *advice_on_names;
};

struct sp_tally {
    struct sp_event_row row; /* its strings are owned */
    int64_t all_weight;
    bool is_stored;
    SP_VECTOR(uint32_t) place_by_stack; /* in `stacks`, plus 1; only while its run is read */
    SP_VECTOR(struct sp_weighted_stack) stacks;
};

/* Zeroed, it is empty. */
struct sp_tallies {
    SP_VECTOR(struct sp_tally *) all;
    int64_t last_event_id;
    struct sp_arena storage;
};

void sp_tallies_free(struct sp_tallies *tallies);

/* The tally of the run's event with this name and unit. A new one gets `event_id`, or a new id for
 * 0. */
SP_MUST_CHECK struct sp_error *sp_tally_of(struct sp_tallies *tallies, int64_t run_id,
                                           const char *event, const char *unit, int64_t event_id,
                                           struct sp_tally **tally);

SP_MUST_CHECK struct sp_error *sp_tally_add(struct sp_tally *tally,
                                            const struct sp_stack_finding *stack, uint64_t weight);

/* Frees what only the reading of a run needs. */
void sp_tallies_end_run(struct sp_tallies *tallies);

/* Adds them to the stored events and totals, and empties them. It stores the catalog's new stacks
 * too, so every location is named by now. */
SP_MUST_CHECK struct sp_error *sp_tallies_store(struct sp_tallies *tallies,
                                                struct sp_catalog *catalog, bool is_threaded);
