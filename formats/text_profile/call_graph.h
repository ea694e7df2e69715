/* Callgrind counts by context, and tells which contexts call which. A context is a function
 * together with as many of its callers as --separate-callers asked for, which may be none.
 *
 * A context's stack is followed outwards only as far as it is certain: through the callers that the
 * context names, and through any context that only one other calls. Cost is never shared out among
 * callers by proportion, as that makes stacks which did not happen. */
#pragma once

#include "formats/text_profile/named_frames.h"

/* Texts are borrowed, and equal ones are the same pointer. NULL is unknown. */
struct sp_graph_function {
    const char *name, *module, *file;
    const char *shown_name; /* if that is not `name` */
    uint32_t flags;         /* enum sp_named_frame_flag */
};

struct sp_graph_line {
    const char *file;
    uint32_t line;
};

struct sp_graph_context {
    struct sp_graph_function function;
    uint32_t named_callers;
    const char *caller_name; /* the first of those */

    /* The rest is the graph's own. */
    struct sp_graph_context *caller; /* one of them */
    bool has_several_callers, switches_stacks;
    struct sp_graph_line call_site;     /* in the caller; zero unless all calls agree */
    uint64_t cost, cost_of_calls_to_it; /* with what it calls, in the first event */
    uint32_t frames[2]; /* of the caller, without and with the call site: the number plus 1 */
};

struct sp_graph_cost {
    uint32_t context, event;
    struct sp_graph_line place;
    uint64_t weight;
};

struct sp_graph_call {
    uint32_t caller, callee;
    struct sp_graph_line site;
    uint64_t weight; /* in the first event */
};

/* Zeroed, it is empty. Its user fills the vectors. */
struct sp_call_graph {
    SP_VECTOR(struct sp_graph_context) contexts;
    SP_VECTOR(struct sp_graph_cost) costs;
    SP_VECTOR(struct sp_graph_call) calls;
    uint32_t first_event;
    bool is_flat; /* its maker tells of no calls, so a context without a caller is no root */
    bool is_in_region;
};

/* Leaves it empty. */
void sp_call_graph_free(struct sp_call_graph *graph);

/* Works out callers and costs. Call it once, when the vectors are full. */
void sp_call_graph_link(struct sp_call_graph *graph);

/* Whether a single root, with the calls that it makes, accounts for all of the first event. */
bool sp_call_graph_has_one_root(const struct sp_call_graph *graph);

/* Passes on a NAMED_SAMPLE of this thread for each line of each context. Call it once. */
SP_MUST_CHECK struct sp_error *sp_call_graph_write(struct sp_call_graph *graph, uint32_t pid,
                                                   uint32_t tid,
                                                   struct sp_frame_numbering *numbering,
                                                   struct sp_sink *sink);
