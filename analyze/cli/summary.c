#include "analyze/cli/summary.h"

#include <inttypes.h>

#include "analyze/cli/commands.h"
#include "analyze/report/overview.h"
#include "analyze/report/report.h"
#include "formats/base/interner.h"
#include "formats/base/text.h"

enum {
    HOTTEST_FUNCTIONS = 10,
    MOST_WARNINGS = 10,
    WIDTH_OF_NAMED_WARNINGS = 90,
};

/* Diagnostics of one kind and subject are one warning, in whichever runs they are. */
static struct sp_error *note_warning(struct sp_interner *seen,
                                     const struct sp_profile_diagnostic *diagnostic, bool *is_new)
{
    *is_new = false;
    if (!sp_is_warning(diagnostic))
        return NULL;
    SP_AUTO_BUFFER struct sp_buffer key = {0};
    sp_buffer_printf(&key, "%s %s", diagnostic->kind, diagnostic->subject ?: "");
    SP_TRY(sp_buffer_check(&key));
    size_t known = seen->keys.count;
    uint32_t number;
    SP_TRY(sp_intern(seen, key.data, key.size, &number));
    *is_new = seen->keys.count > known;
    return NULL;
}

/* It is no flaw of the profile, and so no warning, but it is worth more to its reader than most. */
static void mention_python(const struct sp_profile *profile)
{
    SP_FOR_EACH (diagnostic, &profile->diagnostics) {
        if (strcmp(diagnostic->kind, "python") == 0) {
            sp_cli_notice("this is mostly CPython; 'sp-rec --python' records Python's functions "
                          "and lines");
            return;
        }
    }
}

static struct sp_error *print_warnings(const struct sp_profile *profile)
{
    mention_python(profile);
    SP_AUTO_INTERNER struct sp_interner seen = {0};
    SP_AUTO_BUFFER struct sp_buffer text = {0};
    SP_FOR_EACH (diagnostic, &profile->diagnostics) {
        bool is_new;
        SP_TRY(note_warning(&seen, diagnostic, &is_new));
        if (!is_new || seen.keys.count > MOST_WARNINGS)
            continue;
        text.size = 0;
        if (profile->runs.count > 2)
            sp_buffer_printf(&text, "run %u: ", diagnostic->run_id);
        sp_append_diagnostic_subject(&text, diagnostic);
        sp_buffer_text(&text, ": ");
        sp_append_printable(&text, diagnostic->advice);
        SP_TRY_ALLOC(sp_buffer_string(&text));
        sp_cli_notice("warning: %s", text.data);
    }
    if (seen.keys.count > MOST_WARNINGS) {
        size_t more = seen.keys.count - MOST_WARNINGS;
        sp_cli_notice("%zu more warning%s; 'sp-analyze info' lists all", more,
                      sp_plural((double)more));
    }
    return NULL;
}

struct warning_line {
    struct sp_interner seen;
    struct sp_buffer text;
    size_t named;
};

static void free_warning_line(struct warning_line *line)
{
    sp_interner_free(&line->seen);
    sp_buffer_free(&line->text);
}

static bool has_waits(const struct sp_profile *profile)
{
    SP_FOR_EACH (event, &profile->events) {
        if (event->is_off_cpu && profile->runs.items[event->run_id].selected)
            return true;
    }
    return false;
}

/* The first is always named, and the next for as long as they fit whole. */
static struct sp_error *add_warnings(struct warning_line *line, const struct sp_profile *profile)
{
    SP_AUTO_BUFFER struct sp_buffer subject = {0};
    SP_FOR_EACH (diagnostic, &profile->diagnostics) {
        bool is_new;
        SP_TRY(note_warning(&line->seen, diagnostic, &is_new));
        if (!is_new || line->named + 1 < line->seen.keys.count)
            continue;
        subject.size = 0;
        sp_append_diagnostic_subject(&subject, diagnostic);
        SP_TRY_ALLOC(sp_buffer_string(&subject));
        if (line->named && line->text.size + subject.size > WIDTH_OF_NAMED_WARNINGS)
            continue;
        if (line->named)
            sp_buffer_text(&line->text, ", ");
        sp_shorten_text(&line->text, (const char *)subject.data, WIDTH_OF_NAMED_WARNINGS, "...");
        line->named++;
    }
    return NULL;
}

struct sp_error *sp_cli_mention_warnings(const struct sp_profile *profile,
                                         const struct sp_profile *other)
{
    __attribute__((cleanup(free_warning_line))) struct warning_line line = {0};
    mention_python(profile);
    SP_TRY(add_warnings(&line, profile));
    if (other)
        SP_TRY(add_warnings(&line, other));
    if (line.seen.keys.count > line.named)
        sp_buffer_printf(&line.text, " and %zu more", line.seen.keys.count - line.named);
    SP_TRY_ALLOC(sp_buffer_string(&line.text));
    if (line.named)
        sp_cli_notice("warning: %s; see 'sp-analyze info'", line.text.data);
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
    const struct sp_report report = {.selection = selection,
                                     .profile = sp_selection_profile(selection),
                                     .options = &options,
                                     .printer = &printer,
                                     .warn = sp_cli_notice};
    bool has_samples = sp_overview_of(report.profile).shown.samples > 0;
    struct sp_error *error = NULL;
    if (has_samples && !warnings_only)
        error = sp_report_top(&report);
    if (!warnings_only && sp_selection_notice(selection))
        sp_cli_notice("as in 'sp-analyze top', %s", sp_selection_notice(selection));
    if (!warnings_only && has_waits(report.profile))
        sp_cli_notice("'sp-analyze waits' shows what the threads waited for");
    return sp_error_first(error, print_warnings(report.profile));
}
