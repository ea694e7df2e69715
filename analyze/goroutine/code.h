/* What a Go program's code says of its frames. Every frame of a Go function has the same size, so
 * the depths of a stack follow from its sites. */
#pragma once

#include "analyze/symbolize/symbolizer.h"
#include "analyze/unwind/calls.h"

struct sp_go_site {
    /* Both are numbers that the sites of one function share, and are never 0. */
    uint64_t function;
    uint64_t callee;     /* 0 unless the site is inside a direct call */
    uint32_t frame_size; /* with the return address; 0 if it is not known, and for a root */
    bool is_root;
};

/* Zeroed but for `calls.table`, it is empty. It serves one thread. */
struct sp_go_code {
    struct sp_calls calls;
    SP_VECTOR(struct sp_go_site) sites;            /* by number */
    SP_VECTOR(struct sp_symbolizer *) symbolizers; /* by binary */
    struct sp_map verdicts;                        /* by the numbers of both sites */
    struct sp_map wrappers, inlined;               /* by site */
};

void sp_go_code_free(struct sp_go_code *code);

/* The site is in Go code. */
SP_MUST_CHECK struct sp_error *sp_go_describe(struct sp_go_code *code, uint32_t number,
                                              struct sp_go_site *site);

/* `caller` is a call of runtime.cgocall, and `callee` any site in C. cgo makes one Go function for
 * each function of C, and that names the wrapper which runtime.cgocall is to run. */
SP_MUST_CHECK struct sp_error *sp_go_judge_c_call(struct sp_go_code *code, uint32_t caller,
                                                  uint32_t callee, enum sp_call_verdict *verdict);

/* A number that sites share if the same functions are inlined at them. The first call for a file is
 * slow. */
SP_MUST_CHECK struct sp_error *sp_go_inlined_at(struct sp_go_code *code, uint32_t number,
                                                uint64_t *functions);
