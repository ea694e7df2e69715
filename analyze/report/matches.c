#include "analyze/report/matches.h"

#include "analyze/report/overview.h"
#include "formats/base/name_pattern.h"
#include "formats/base/text.h"
#include "formats/export/shorten.h"

enum {
    SUGGESTIONS = 5,
    LONGEST_SUGGESTION = 60,
};

static const char *name_of(const struct sp_report *report, const struct sp_total *total)
{
    return report->profile->functions.items[total->function_id].name;
}

/* So that `operator[]` and `f<int*>` can be pasted as they are. */
static bool is_exact(const struct sp_report *report, const struct sp_total *total)
{
    return sp_is_same_name(report->options->pattern, name_of(report, total));
}

static int compare_matches(const void *first, const void *second, void *report)
{
    const struct sp_total *a = first, *b = second;
    if (is_exact(report, a) != is_exact(report, b))
        return is_exact(report, a) ? -1 : 1;
    if (b->total != a->total)
        return SP_COMPARE(b->total, a->total);
    return SP_COMPARE(a->function_id, b->function_id);
}

static int compare_self(const void *first, const void *second)
{
    const struct sp_total *a = first, *b = second;
    if (b->self != a->self)
        return SP_COMPARE(b->self, a->self);
    return SP_COMPARE(a->function_id, b->function_id);
}

static struct sp_error *no_match(const struct sp_report *report, struct sp_totals *all)
{
    SP_AUTO_BUFFER struct sp_buffer names = {0};
    sp_vector_sort(&all->rows, compare_self);
    for (size_t i = 0; i < SP_MIN(all->rows.count, SUGGESTIONS); i++) {
        sp_buffer_text(&names, i ? ", " : "the hottest are ");
        SP_AUTO_BUFFER struct sp_buffer name = {0};
        sp_append_printable(&name, name_of(report, &all->rows.items[i]));
        SP_TRY_ALLOC(sp_buffer_string(&name));
        sp_shorten_function(&names, sp_buffer_string(&name), LONGEST_SUGGESTION,
                            sp_printer_ellipsis(report->printer));
    }
    SP_TRY_ALLOC(sp_buffer_string(&names));
    return sp_error_new("no sampled function matches '%s'; %s", report->options->pattern,
                        names.size ? (const char *)names.data : "the profile has no samples");
}

/* Without `regex`, only exact names match. */
static struct sp_error *collect(const struct sp_report *report, const regex_t *regex,
                                const struct sp_totals *all, struct sp_totals *matches)
{
    SP_FOR_EACH (total, &all->rows) {
        const char *module = sp_module_name_of(report->profile, total->function_id) ?: "";
        if (report->options->module &&
            (!is_exact(report, total) || strcmp(module, report->options->module) != 0))
            continue;
        int status = regex ? regexec(regex, name_of(report, total), 0, NULL, 0) : REG_NOMATCH;
        SP_TRY_ALLOC(status != REG_ESPACE);
        if (status == 0 || is_exact(report, total))
            SP_TRY(sp_vector_push(&matches->rows, *total));
    }
    return NULL;
}

struct sp_error *sp_find_matches(const struct sp_report *report, struct sp_totals *matches,
                                 size_t *left_out)
{
    SP_AUTO_TOTALS struct sp_totals all = {0};
    *left_out = 0;
    SP_TRY(sp_selection_totals(report->selection, 0, SP_TOTALS_FUNCTIONS, &all));
    regex_t regex;
    SP_AUTO(sp_error_destroy)
    struct sp_error *problem = sp_compile_name_pattern(report->options->pattern, &regex);
    SP_TRY_ALLOC(!problem || problem->kind != SP_ERROR_NO_MEMORY);
    struct sp_error *error = collect(report, problem ? NULL : &regex, &all, matches);
    if (!problem)
        regfree(&regex);
    SP_TRY(error);
    if (report->options->module && !matches->rows.count)
        return NULL;
    if (problem && !matches->rows.count)
        return sp_error_usage("'%s' is neither a function's name nor a regular expression: %s",
                              report->options->pattern, problem->message);
    size_t count = matches->rows.count, limit = report->options->limit;
    if (!count)
        return no_match(report, &all);
    qsort_r(matches->rows.items, count, sizeof *matches->rows.items, compare_matches,
            (void *)report);
    if (limit)
        matches->rows.count = SP_MIN(count, limit);
    *left_out = count - matches->rows.count;
    return NULL;
}

void sp_print_match(const struct sp_report *report, const struct sp_total *match)
{
    const struct sp_profile *profile = report->profile;
    const struct sp_profile_function *function = &profile->functions.items[match->function_id];
    struct sp_overview overview = sp_overview_of(profile);
    double whole = (double)overview.shown.weight;
    double self = (double)match->self, total = (double)match->total;
    const char *file = profile->files.items[function->file_id];
    sp_print_function_heading(report->printer, function->name);
    sp_print_paragraph(report->printer, SP_STYLE_DIM, 0,
                       "total %s (%.1f%%), self %s (%.1f%%), in %s%s%s",
                       sp_quantity(overview.measure, total).text, sp_percent(total, whole),
                       sp_quantity(overview.measure, self).text, sp_percent(self, whole),
                       sp_module_name_of(profile, match->function_id) ?: "no module",
                       file ? " at " : "", sp_source_line_of(file, function->line).text);
    sp_print_blank_line(report->printer);
}
