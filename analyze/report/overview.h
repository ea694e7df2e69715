/* What a selection amounts to, and the words and cells that every report uses for it. */
#pragma once

#include "analyze/report/cells.h"
#include "formats/profile/totals.h"

struct sp_overview {
    const struct sp_profile_event *event;
    enum sp_measure measure;
    size_t runs;
    struct sp_profile_figures shown, recorded; /* summed over the selected events */
};

struct sp_overview sp_overview_of(const struct sp_profile *profile);

/* The first line of a report: the event, its total and the filters. */
void sp_print_overview(struct sp_printer *printer, const struct sp_profile *profile);

/* The last line of a report that --limit cut short. */
void sp_print_left_out(struct sp_printer *printer, size_t count, const char *what);

/* Whether the share would be printed as 0.0%. */
static inline bool sp_reads_as_zero(int64_t part, int64_t whole)
{
    return whole > 0 && sp_percent((double)part, (double)whole) < 0.05;
}

/* Whether a table leaves out the row of this share. --limit 0 keeps it. */
static inline bool sp_is_padding(const struct sp_printer *printer, size_t limit, int64_t part,
                                 int64_t whole)
{
    return sp_printer_is_prose(printer) && limit && sp_reads_as_zero(part, whole);
}

/* NULL where unknown. */
static inline const char *sp_module_name_of(const struct sp_profile *profile, uint32_t function_id)
{
    return profile->modules.items[profile->functions.items[function_id].module_id].name;
}

/* "name.c:12", without the directory. */
struct sp_source_line {
    char text[272];
};
struct sp_source_line sp_source_line_of(const char *file, uint32_t line);

/* Appends what a diagnostic is about, and how many samples. */
void sp_append_diagnostic_subject(struct sp_buffer *buffer,
                                  const struct sp_profile_diagnostic *diagnostic);
bool sp_is_warning(const struct sp_profile_diagnostic *diagnostic);

/* For people: a weight's share of the whole, and the weight, which a narrow terminal drops unless
 * it is `essential`. */
void sp_put_share(struct sp_cells *cells, const struct sp_overview *overview, const char *heading,
                  struct sp_value weight, bool essential);
/* Its name, signature and module. */
void sp_put_function(struct sp_cells *cells, const struct sp_profile *profile,
                     uint32_t function_id);
/* For scripts: `event` and `unit`, so that no weight comes without them. */
void sp_put_event(struct sp_cells *cells, const struct sp_profile_event *event);
/* For scripts: the event, then self and total as weights, shares and samples. */
void sp_put_plain_costs(struct sp_cells *cells, const struct sp_overview *overview,
                        const struct sp_total *cost);
