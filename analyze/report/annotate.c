#include "analyze/report/matches.h"
#include "analyze/report/overview.h"
#include "analyze/report/sources.h"

struct annotation {
    const struct sp_report *report;
    struct sp_overview overview;
    struct sp_totals lines; /* by function, file and line */
    struct sp_cells cells;
    struct sp_sources sources;
    const struct sp_source_file *source; /* the one being shown */
    bool lacks_lines;                    /* some function has none */
};

static void free_annotation(struct annotation *annotation)
{
    sp_totals_free(&annotation->lines);
    sp_cells_free(&annotation->cells);
    sp_sources_free(&annotation->sources);
}

/* A line without samples is context. With `gap`, it stands for the lines that are left out. */
static struct sp_error *add_line(struct annotation *annotation, const struct sp_total *line,
                                 bool gap)
{
    const struct sp_profile *profile = annotation->report->profile;
    const struct sp_profile_function *function = &profile->functions.items[line->function_id];
    struct sp_cells *cells = &annotation->cells;
    bool known = line->line && line->line <= annotation->source->lines.count;
    const char *text = known ? annotation->source->lines.items[line->line - 1] : NULL;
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
    sp_put_share(cells, &annotation->overview, "Self", sp_nonzero_value(line->self), false);
    sp_put_share(cells, &annotation->overview, "Total", sp_nonzero_value(line->total), true);
    SP_PUT(cells, sp_nonzero_value(line->line), "line", "Line", .style = SP_STYLE_DIM);
    SP_PUT(cells, sp_cell_source(cells, shown), .heading = "Source", .roomy = true);
    sp_put_plain_costs(cells, &annotation->overview, line);
    SP_PUT(cells, sp_text_value(text), .key = "source");
    return sp_cells_end_row(cells);
}

/* Adds the lines from `first` to `last`, as far as the file has them. `*next` is the line after
 * the last one shown, or 0. */
static struct sp_error *add_context(struct annotation *annotation, uint64_t *next, uint64_t first,
                                    uint64_t last)
{
    first = SP_MAX(first, SP_MAX(*next, 1));
    if (*next && first == *next + 1)
        first--;
    if (*next && first > *next && annotation->source->lines.count)
        SP_TRY(add_line(annotation, &(struct sp_total){0}, true));
    for (; first <= SP_MIN(last, annotation->source->lines.count); first++)
        SP_TRY(add_line(annotation, &(struct sp_total){.line = (uint32_t)first}, false));
    *next = last + 1;
    return NULL;
}

static struct sp_error *add_lines_in_context(struct annotation *annotation,
                                             const struct sp_total *first,
                                             const struct sp_total *end)
{
    const struct sp_profile_function *function =
        &annotation->report->profile->functions.items[first->function_id];
    uint64_t context = annotation->report->options->context_lines, next = 0;
    if (context && function->line && function->file_id == first->file_id &&
        function->line + context < first->line)
        SP_TRY(add_context(annotation, &next, function->line, function->line));
    for (const struct sp_total *line = first; line < end; line++) {
        uint64_t number = line->line;
        if (number)
            SP_TRY(add_context(annotation, &next, number - SP_MIN(context, number), number - 1));
        SP_TRY(add_line(annotation, line, false));
        if (!number)
            continue;
        next = number + 1;
        uint64_t last =
            line + 1 < end ? SP_MIN(number + context, line[1].line - 1) : number + context;
        SP_TRY(add_context(annotation, &next, next, last));
    }
    return NULL;
}

/* The lines of one function in one file. */
static struct sp_error *add_file(struct annotation *annotation, const struct sp_total *first,
                                 const struct sp_total *end)
{
    struct sp_printer *printer = annotation->report->printer;
    const struct sp_profile *profile = annotation->report->profile;
    const char *path = profile->files.items[first->file_id];
    SP_TRY(sp_printer_flush(printer));
    SP_TRY(sp_sources_read(&annotation->sources, path, first->function_id, end[-1].line,
                           &annotation->source));
    if (!path &&
        profile->modules.items[profile->functions.items[first->function_id].module_id].path)
        annotation->lacks_lines = true;
    if (!sp_printer_is_prose(printer)) {
        for (; first < end; first++)
            SP_TRY(add_line(annotation, first, false));
        return NULL;
    }
    if (path)
        sp_print_paragraph(printer, SP_STYLE_CYAN, 0, "%s", annotation->source->path.data);
    SP_TRY(add_lines_in_context(annotation, first, end));
    return sp_cells_end_section(&annotation->cells);
}

static struct sp_error *add_function(struct annotation *annotation, uint32_t function_id)
{
    const struct sp_total *lines = annotation->lines.rows.items;
    size_t count = annotation->lines.rows.count, files = 0;
    for (size_t first = 0, end; first < count; first = end) {
        for (end = first + 1; end < count && lines[end].function_id == lines[first].function_id &&
                              lines[end].file_id == lines[first].file_id;)
            end++;
        if (lines[first].function_id != function_id)
            continue;
        if (files++)
            sp_print_blank_line(annotation->report->printer);
        SP_TRY(add_file(annotation, &lines[first], &lines[end]));
    }
    return NULL;
}

struct sp_error *sp_report_annotate(const struct sp_report *report)
{
    if (report->options->shows_instructions)
        return sp_report_assembly(report);
    __attribute__((cleanup(free_annotation))) struct annotation annotation = {
        .report = report,
        .sources.report = report,
        .overview = sp_overview_of(report->profile),
        .cells.table.printer = report->printer,
    };
    SP_AUTO_TOTALS struct sp_totals matches = {0};
    size_t left_out;
    SP_TRY(sp_find_matches(report, &matches, &left_out));
    SP_TRY(sp_selection_totals(report->selection, 0, SP_TOTALS_LINES, &annotation.lines));
    sp_print_overview(report->printer, report->profile);
    SP_FOR_EACH (match, &matches.rows) {
        if (match != matches.rows.items)
            sp_print_blank_line(report->printer);
        sp_print_match(report, match);
        SP_TRY(add_function(&annotation, match->function_id));
    }
    if (!sp_printer_is_prose(report->printer))
        SP_TRY(sp_cells_finish(&annotation.cells));
    sp_print_left_out(report->printer, left_out, "matching function");
    if (annotation.lacks_lines)
        sp_print_paragraph(
            report->printer, SP_STYLE_DIM, 0,
            "--asm shows the cost of each instruction, and needs no debug information.");
    return sp_printer_flush(report->printer);
}
