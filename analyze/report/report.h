/* The reports on one profile. docs/reports.md describes what each shows. A report asks the
 * selection for totals, stacks or samples, and puts each row's values once for every format. */
#pragma once

#include "analyze/query/selection.h"
#include "analyze/report/printer.h"

enum sp_top_key {
    SP_TOP_FUNCTION,
    SP_TOP_LINE,
    SP_TOP_FILE,
    SP_TOP_MODULE,
    SP_TOP_ADDRESS,
    SP_TOP_THREAD,
    SP_TOP_PROCESS,
    SP_TOP_PROGRAM,
    SP_TOP_REGION,
    SP_TOP_VALUE,
};

/* Zeroed, they show everything. Each report reads those that it has a use for. */
struct sp_report_options {
    enum sp_top_key by;
    bool sort_by_total;
    size_t limit; /* of rows, or of matching functions; 0 for none */
    bool brief;   /* say nothing of what the limit left out */
    double least_percent;
    size_t most_depth; /* 0 for none */
    bool inverted;
    const char *pattern;
    const char *module; /* if set, `pattern` is the exact name of a function there; "" for none */
    bool by_lock;       /* of the waits */
    double slowest_percent; /* of a region's calls; 0 to choose */
    int64_t step_ns;        /* of a timeline; 0 to choose one */
    size_t context_lines;
    bool has_context; /* it was asked for */
    bool shows_instructions;
    SP_VECTOR(const char *) source_maps; /* each OLD=NEW */
};

struct sp_module_search;

struct sp_report {
    struct sp_selection *selection;
    const struct sp_profile *profile; /* the selection's */
    const struct sp_report_options *options;
    struct sp_printer *printer;
    SP_PRINTF(1) void (*warn)(const char *format, ...);
    /* For the few reports that read more than the profile: other tables, or binaries. */
    const struct sp_database *database;
    const struct sp_module_search *search;
};

typedef struct sp_error *sp_report_function(const struct sp_report *report);

SP_MUST_CHECK sp_report_function sp_report_info, sp_report_top, sp_report_regions, sp_report_values,
    sp_report_tree, sp_report_timeline, sp_report_callers, sp_report_annotate, sp_report_assembly,
    sp_report_waits, sp_report_slow;
