#include "analyze/cli/summary.h"

#include <inttypes.h>

#include "analyze/cli/commands.h"
#include "analyze/report/overview.h"
#include "analyze/report/report.h"
#include "formats/base/interner.h"
#include "formats/base/text.h"

enum {
    HOTTEST_FUNCTIONS = 10,
    MOST_WARNINGS = 10
};

struct sp_error *sp_cli_print_warnings(const struct sp_profile *profile, const char *prefix,
                                       size_t most)
{
    SP_AUTO_INTERNER struct sp_interner seen = {0};
    SP_AUTO_BUFFER struct sp_buffer text = {0};
    SP_FOR_EACH (diagnostic, &profile->diagnostics) {
        if (!sp_is_warning(diagnostic))
            continue;
        size_t known = seen.keys.count;
        uint32_t number;
        text.size = 0;
        sp_buffer_printf(&text, "%s %s", diagnostic->kind, diagnostic->subject ?: "");
        SP_TRY(sp_buffer_check(&text));
        SP_TRY(sp_intern(&seen, text.data, text.size, &number));
        if (seen.keys.count == known || known >= most)
            continue;
        text.size = 0;
        if (profile->runs.count > 2)
            sp_buffer_printf(&text, "run %u: ", diagnostic->run_id);
        sp_append_diagnostic_subject(&text, diagnostic);
        sp_buffer_text(&text, ": ");
        sp_append_printable(&text, diagnostic->advice);
        SP_TRY_ALLOC(sp_buffer_string(&text));
        sp_cli_notice("warning: %s%s", prefix, text.data);
    }
    if (seen.keys.count > most)
        sp_cli_notice("%s%zu more warning%s; 'sp-analyze info' lists all", prefix,
                      seen.keys.count - most, sp_plural((double)(seen.keys.count - most)));
    return NULL;
}

struct sp_error *sp_cli_print_summary(struct sp_database *database, const int64_t *run_ids,
                                      size_t run_count, bool warnings_only)
{
    if (!run_count)
        return NULL;
    SP_AUTO_BUFFER struct sp_buffer runs = {0};
    for (size_t i = 0; i < run_count; i++)
        sp_buffer_printf(&runs, "%s%" PRId64, i ? "," : "", run_ids[i]);
    SP_TRY_ALLOC(sp_buffer_string(&runs));
    SP_AUTO_FILTER struct sp_filter filter = {0};
    SP_TRY(sp_vector_push(&filter.runs.words, (const char *)runs.data));

    SP_AUTO(sp_selection_destroy) struct sp_selection *selection = NULL;
    SP_TRY(sp_select(database, &filter, SP_SCOPE_ONE_EVENT, &selection));
    SP_AUTO_PRINTER struct sp_printer printer = sp_printer_standard();
    const struct sp_report_options options = {.limit = HOTTEST_FUNCTIONS, .brief = true};
    const struct sp_report report = {selection, sp_selection_profile(selection), &options, &printer,
                                     sp_cli_notice};
    bool has_samples = sp_overview_of(report.profile).shown.samples > 0;
    struct sp_error *error = NULL;
    if (has_samples && !warnings_only)
        error = sp_report_top(&report);
    if (!warnings_only && sp_selection_notice(selection))
        sp_cli_notice("as in 'sp-analyze top', %s", sp_selection_notice(selection));
    return sp_error_first(error, sp_cli_print_warnings(report.profile, "", MOST_WARNINGS));
}
