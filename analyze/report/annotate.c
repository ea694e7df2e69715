#include <time.h>

#include "analyze/report/matches.h"
#include "analyze/report/overview.h"
#include "analyze/report/source_file.h"
#include "formats/base/map.h"
#include "formats/base/text.h"

enum {
    TAB_STOP = 4
};

struct listing {
    const struct sp_report *report;
    struct sp_overview overview;
    struct sp_totals lines; /* by function, file and line */
    struct sp_cells cells;
    struct sp_map warned; /* file ids */
    struct sp_source_file source;
};

static void free_listing(struct listing *listing)
{
    sp_totals_free(&listing->lines);
    sp_cells_free(&listing->cells);
    sp_map_free(&listing->warned);
    sp_source_file_free(&listing->source);
}

/* A file that was changed after the recording began is newer than the binary, whenever that was
 * built. */
static int64_t built_before_ns(const struct sp_profile *profile, uint32_t function_id)
{
    int64_t mtime_ns =
        profile->modules.items[profile->functions.items[function_id].module_id].mtime_ns;
    struct tm start = {0};
    if (mtime_ns > 0)
        return mtime_ns;
    if (!profile->run->started_at ||
        !strptime(profile->run->started_at, "%Y-%m-%dT%H:%M:%S", &start) ||
        __builtin_mul_overflow(timegm(&start) + 1, 1000000000, &mtime_ns))
        return INT64_MAX;
    return mtime_ns;
}

/* `last` is the last of a function's lines in the file. A file that cannot be read has no lines. */
static struct sp_error *load_source(struct listing *listing, const struct sp_total *last)
{
    const struct sp_report *report = listing->report;
    struct sp_source_file *source = &listing->source;
    const char *path = report->profile->files.items[last->file_id];
    sp_source_file_free(source);
    if (!path)
        return NULL;
    SP_AUTO(sp_error_destroy)
    struct sp_error *error = sp_source_file_read(source, path, report->options);
    if (error && error->kind == SP_ERROR_NO_MEMORY)
        return SP_TAKE(error);
    if (sp_map_find(&listing->warned, last->file_id))
        return NULL;
    SP_AUTO_BUFFER struct sp_buffer name = {0};
    sp_append_printable(&name, error ? error->message : (const char *)source->path.data);
    SP_TRY_ALLOC(sp_buffer_string(&name));
    if (error)
        report->warn("%s; --source-map OLD=NEW says where the sources are", name.data);
    else if (source->mtime_ns > built_before_ns(report->profile, last->function_id))
        report->warn("warning: %s is newer than the binary, so its lines may have moved",
                     name.data);
    else if (last->line > source->lines.count)
        report->warn("warning: %s has no line %u, so the binary was built from another version",
                     name.data, last->line);
    else
        return NULL;
    return sp_map_set(&listing->warned, last->file_id, 1);
}

static struct sp_value with_tabs_expanded(struct sp_cells *cells, const char *text)
{
    SP_AUTO_BUFFER struct sp_buffer expanded = {0};
    for (; *text; text++) {
        if (*text == '\t')
            sp_buffer_printf(&expanded, "%*s", (int)(TAB_STOP - expanded.size % TAB_STOP), "");
        else
            sp_buffer_byte(&expanded, (uint8_t)*text);
    }
    if (!sp_buffer_string(&expanded))
        cells->failed = true;
    return sp_cell_text(cells, "%s", sp_buffer_string(&expanded) ?: "");
}

/* A line without samples is context. With `gap`, it stands for the lines that are left out. */
static struct sp_error *add_line(struct listing *listing, const struct sp_total *line, bool gap)
{
    const struct sp_profile *profile = listing->report->profile;
    const struct sp_profile_function *function = &profile->functions.items[line->function_id];
    struct sp_cells *cells = &listing->cells;
    bool known = line->line && line->line <= listing->source.lines.count;
    const char *text = known ? listing->source.lines.items[line->line - 1] : NULL;
    const char *shown = text ?: "";
    if (gap)
        shown = "...";
    else if (!line->line)
        shown = "[no line information]";
    cells->style = line->total_samples ? SP_STYLE_PLAIN : SP_STYLE_DIM;
    SP_PUT(cells, sp_text_value(function->name), .key = "function");
    SP_PUT(cells, sp_text_value(function->signature), .key = "signature");
    SP_PUT(cells, sp_text_value(sp_module_name_of(profile, function->id)), .key = "module");
    SP_PUT(cells, sp_text_value(profile->files.items[line->file_id]), .key = "file");
    sp_put_share(cells, &listing->overview, "Self", sp_nonzero_value(line->self), false);
    sp_put_share(cells, &listing->overview, "Total", sp_nonzero_value(line->total), true);
    SP_PUT(cells, sp_nonzero_value(line->line), "line", "Line", .style = SP_STYLE_DIM);
    SP_PUT(cells, with_tabs_expanded(cells, shown), .heading = "Source", .roomy = true);
    sp_put_plain_costs(cells, &listing->overview, line);
    SP_PUT(cells, sp_text_value(text), .key = "source");
    return sp_cells_end_row(cells);
}

/* Adds the lines from `first` to `last`, as far as the file has them. `*next` is the line after
 * the last one shown, or 0. */
static struct sp_error *add_context(struct listing *listing, uint64_t *next, uint64_t first,
                                    uint64_t last)
{
    first = SP_MAX(first, SP_MAX(*next, 1));
    if (*next && first == *next + 1)
        first--;
    if (*next && first > *next && listing->source.lines.count)
        SP_TRY(add_line(listing, &(struct sp_total){0}, true));
    for (; first <= SP_MIN(last, listing->source.lines.count); first++)
        SP_TRY(add_line(listing, &(struct sp_total){.line = (uint32_t)first}, false));
    *next = last + 1;
    return NULL;
}

static struct sp_error *add_lines_in_context(struct listing *listing, const struct sp_total *first,
                                             const struct sp_total *end)
{
    const struct sp_profile_function *function =
        &listing->report->profile->functions.items[first->function_id];
    uint64_t context = listing->report->options->context_lines, next = 0;
    if (context && function->line && function->file_id == first->file_id &&
        function->line + context < first->line)
        SP_TRY(add_context(listing, &next, function->line, function->line));
    for (const struct sp_total *line = first; line < end; line++) {
        uint64_t number = line->line;
        if (number)
            SP_TRY(add_context(listing, &next, number - SP_MIN(context, number), number - 1));
        SP_TRY(add_line(listing, line, false));
        if (!number)
            continue;
        next = number + 1;
        uint64_t last =
            line + 1 < end ? SP_MIN(number + context, line[1].line - 1) : number + context;
        SP_TRY(add_context(listing, &next, next, last));
    }
    return NULL;
}

/* The lines of one function in one file. */
static struct sp_error *add_file(struct listing *listing, const struct sp_total *first,
                                 const struct sp_total *end)
{
    struct sp_printer *printer = listing->report->printer;
    const char *path = listing->report->profile->files.items[first->file_id];
    SP_TRY(sp_printer_flush(printer));
    SP_TRY(load_source(listing, end - 1));
    if (!sp_printer_is_prose(printer)) {
        for (; first < end; first++)
            SP_TRY(add_line(listing, first, false));
        return NULL;
    }
    if (path)
        sp_print_paragraph(printer, SP_STYLE_CYAN, 0, "%s", listing->source.path.data);
    SP_TRY(add_lines_in_context(listing, first, end));
    return sp_cells_end_section(&listing->cells);
}

static struct sp_error *add_function(struct listing *listing, uint32_t function_id)
{
    const struct sp_total *lines = listing->lines.rows.items;
    size_t count = listing->lines.rows.count, files = 0;
    for (size_t first = 0, end; first < count; first = end) {
        for (end = first + 1; end < count && lines[end].function_id == lines[first].function_id &&
                              lines[end].file_id == lines[first].file_id;)
            end++;
        if (lines[first].function_id != function_id)
            continue;
        if (files++)
            sp_print_blank_line(listing->report->printer);
        SP_TRY(add_file(listing, &lines[first], &lines[end]));
    }
    return NULL;
}

struct sp_error *sp_report_annotate(const struct sp_report *report)
{
    __attribute__((cleanup(free_listing))) struct listing listing = {
        .report = report,
        .overview = sp_overview_of(report->profile),
        .cells.table.printer = report->printer,
    };
    SP_AUTO_TOTALS struct sp_totals matches = {0};
    size_t left_out;
    SP_TRY(sp_find_matches(report, &matches, &left_out));
    SP_TRY(sp_selection_totals(report->selection, 0, SP_TOTALS_LINES, &listing.lines));
    sp_print_overview(report->printer, report->profile);
    SP_FOR_EACH (match, &matches.rows) {
        if (match != matches.rows.items)
            sp_print_blank_line(report->printer);
        sp_print_match(report, match);
        SP_TRY(add_function(&listing, match->function_id));
    }
    if (!sp_printer_is_prose(report->printer))
        SP_TRY(sp_cells_finish(&listing.cells));
    sp_print_left_out(report->printer, left_out, "matching function");
    return sp_printer_flush(report->printer);
}
