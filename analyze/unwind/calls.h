/* Whether a call instruction can have led to a function, by what the code says. Words that were
 * read from a stack later than its sample need this check: a frame's return address may by then be
 * that of another call, made from the same depth. */
#pragma once

#include "analyze/unwind/sites.h"
#include "formats/base/map.h"

enum sp_call_verdict {
    SP_CALL_LEADS_ELSEWHERE,
    /* It goes through the PLT to some third library, and only a tail call out of that could lead
     * here. */
    SP_CALL_LEAVES_MODULE,
    SP_CALL_MAY_LEAD_HERE, /* a pointer is on the way, or code that cannot be read */
    SP_CALL_LEADS_HERE,    /* perhaps through tail calls */
};

/* What has been read of the code. Zeroed but for `table`, it is empty. It serves one thread, and
 * its answers do not depend on earlier questions. */
struct sp_calls {
    struct sp_site_table *table;
    SP_VECTOR(struct sp_called_module *) modules; /* by binary */
    struct sp_map verdicts;                       /* by the numbers of both sites */
    SP_VECTOR(uint64_t) functions;                /* by site; 0 until it is asked for */
};

void sp_calls_free(struct sp_calls *calls);

/* `caller` is the site inside the call, and `callee` any site in the function. */
SP_MUST_CHECK struct sp_error *sp_judge_call(struct sp_calls *calls, uint32_t caller,
                                             uint32_t callee, enum sp_call_verdict *verdict);

/* The same if the call is known to run the code at `target`, in the caller's file. This answer is
 * not kept. */
SP_MUST_CHECK struct sp_error *sp_judge_target(struct sp_calls *calls, const struct sp_site *caller,
                                               uint64_t target, const struct sp_site *callee,
                                               enum sp_call_verdict *verdict);

/* A number for the function that starts there, in the site's file. It is never 0. */
static inline uint64_t sp_function_at(const struct sp_site *site, uint64_t start)
{
    return (site->binary->number + UINT64_C(1)) << 40 ^ start;
}

/* A number that the sites of one function share. A site in no known function has its own. */
SP_MUST_CHECK struct sp_error *sp_function_of_site(struct sp_calls *calls, uint32_t site,
                                                   uint64_t *function);
