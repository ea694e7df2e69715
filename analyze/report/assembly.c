/* annotate --asm */
#include <inttypes.h>

#include "analyze/listing/address_costs.h"
#include "analyze/listing/lister.h"
#include "analyze/query/own_code.h"
#include "analyze/report/address_cells.h"
#include "analyze/report/matches.h"
#include "analyze/report/overview.h"
#include "analyze/report/sources.h"
#include "formats/base/map.h"
#include "formats/base/text.h"
#include "formats/export/shorten.h"

enum {
    HOTTEST_NAMED = 3,
    DEEPEST_INDENT = 6,
    MNEMONIC_WIDTH = 7,
    /* An inlined function's name leaves room for its source. */
    LONGEST_INLINED_NAME = 48,
};

struct assembly {
    const struct sp_report *report;
    struct sp_overview overview;
    struct sp_lister *lister;
    struct sp_address_costs costs;
    struct sp_sources sources;
    struct sp_cells cells;
    struct sp_map warned_modules;
    uint32_t function_id; /* the one being shown */
};

static void free_assembly(struct assembly *assembly)
{
    sp_cells_free(&assembly->cells);
    sp_sources_free(&assembly->sources);
    sp_address_costs_free(&assembly->costs);
    sp_map_free(&assembly->warned_modules);
    sp_lister_destroy(assembly->lister);
}

static struct sp_total cost_of(const struct assembly *assembly,
                               const struct sp_listed_instruction *listed)
{
    const struct sp_address_cost *found = sp_find_address_cost(
        &assembly->costs, assembly->report->profile, assembly->function_id, listed->address);
    if (!found)
        return (struct sp_total){0};
    return found->cost;
}

/* `*text` is NULL where the source is not to be had. */
static struct sp_error *find_source(struct assembly *assembly, const struct sp_listed_place *place,
                                    const char **text)
{
    const struct sp_source_file *file;
    SP_TRY(sp_sources_read(&assembly->sources, place->file, assembly->function_id, place->line,
                           &file));
    *text = NULL;
    if (place->line && place->line <= file->lines.count)
        *text = file->lines.items[place->line - 1];
    return NULL;
}

static struct sp_error *add_record(struct assembly *assembly,
                                   const struct sp_listed_instruction *listed,
                                   struct sp_value address, struct sp_total cost)
{
    const struct sp_profile *profile = assembly->report->profile;
    struct sp_cells *cells = &assembly->cells;
    const struct sp_listed_place *inner = &listed->places[0];
    const struct sp_listed_place *outer = &listed->places[listed->place_count - 1];
    struct sp_value size = {0}, target = {0}, inlined = {0};
    const char *source;
    SP_TRY(find_source(assembly, inner, &source));
    if (listed->text)
        size = sp_integer_value(listed->size);
    if (listed->has_target)
        target = sp_cell_text(cells, "0x%" PRIx64, listed->target);
    if (inner != outer)
        inlined = sp_text_value(inner->function);

    sp_put_function(cells, profile, assembly->function_id);
    SP_PUT(cells, address, .key = "address");
    SP_PUT(cells, size, .key = "size");
    SP_PUT(cells, sp_text_value(listed->text), .key = "instruction");
    SP_PUT(cells, target, .key = "target");
    SP_PUT(cells, sp_text_value(listed->target_name), .key = "target_function");
    SP_PUT(cells, inlined, .key = "inlined_function");
    SP_PUT(cells, sp_text_value(inner->file), .key = "file");
    SP_PUT(cells, sp_nonzero_value(inner->line), .key = "line");
    SP_PUT(cells, sp_text_value(outer->function), .key = "outer_function");
    SP_PUT(cells, sp_text_value(outer->file), .key = "outer_file");
    SP_PUT(cells, sp_nonzero_value(outer->line), .key = "outer_line");
    sp_put_plain_costs(cells, &assembly->overview, &cost);
    SP_PUT(cells, sp_text_value(source), .key = "source");
    return sp_cells_end_row(cells);
}

/* A row for people: an instruction, or without `address` a remark between two. */
static struct sp_error *add_row(struct assembly *assembly, struct sp_total cost,
                                struct sp_value address, struct sp_value code)
{
    struct sp_cells *cells = &assembly->cells;
    sp_put_share(cells, &assembly->overview, "Self", sp_nonzero_value(cost.self), false);
    sp_put_share(cells, &assembly->overview, "Total", sp_nonzero_value(cost.total), false);
    SP_PUT(cells, address, .heading = "Address", .style = SP_STYLE_DIM);
    SP_PUT(cells, code, .heading = "Code", .roomy = true);
    return sp_cells_end_row(cells);
}

static struct sp_error *add_remark(struct assembly *assembly, enum sp_style style,
                                   struct sp_value text)
{
    assembly->cells.style = style;
    return add_row(assembly, (struct sp_total){0}, (struct sp_value){0}, text);
}

static struct sp_error *add_instruction(struct assembly *assembly,
                                        const struct sp_listed_instruction *listed)
{
    struct sp_cells *cells = &assembly->cells;
    const char *mark = listed->is_jump_target ? ">" : " ";
    struct sp_value code = sp_cell_text(cells, "  [no code]");
    if (listed->text) {
        int mnemonic = (int)strcspn(listed->text, " ");
        int padding = listed->text[mnemonic] ? MNEMONIC_WIDTH : 0;
        code = sp_cell_text(cells, "%s %-*.*s%s", mark, padding, mnemonic, listed->text,
                            listed->text + mnemonic);
    }
    return add_row(assembly, cost_of(assembly, listed),
                   sp_cell_text(cells, "0x%" PRIx64, listed->address), code);
}

/* Level 0 is the function that holds the code, and each next one is inlined into the last. */
static const struct sp_listed_place *place_at(const struct sp_listed_instruction *listed,
                                              uint32_t level)
{
    return &listed->places[listed->place_count - 1 - level];
}

static struct sp_error *add_place(struct assembly *assembly,
                                  const struct sp_listed_instruction *listed, uint32_t level)
{
    const struct sp_listed_place *place = place_at(listed, level);
    const char *shown_name = assembly->report->profile->functions.items[assembly->function_id].name;
    bool is_named = level > 0 || strcmp(place->function, shown_name) != 0;
    const char *source;
    SP_TRY(find_source(assembly, place, &source));
    if (!is_named && !place->line)
        return NULL;

    SP_AUTO_BUFFER struct sp_buffer text = {0};
    sp_buffer_printf(&text, "; %*s", (int)SP_MIN(level, DEEPEST_INDENT), "");
    if (is_named) {
        SP_AUTO_BUFFER struct sp_buffer name = {0};
        sp_append_printable(&name, place->function);
        SP_TRY_ALLOC(sp_buffer_string(&name));
        sp_buffer_text(&text, level > 0 ? "inlined " : "in ");
        sp_shorten_function(&text, sp_buffer_string(&name), LONGEST_INLINED_NAME,
                            sp_printer_ellipsis(assembly->report->printer));
        sp_buffer_text(&text, place->line ? ", " : "");
    }
    if (place->line)
        sp_buffer_text(&text, sp_source_line_of(place->file, place->line).text);
    if (source)
        sp_buffer_printf(&text, "  %s", source + strspn(source, " \t"));
    SP_TRY_ALLOC(sp_buffer_string(&text));
    return add_remark(assembly, SP_STYLE_CYAN,
                      sp_cell_source(&assembly->cells, sp_buffer_string(&text)));
}

static bool is_same_place(const struct sp_listed_place *a, const struct sp_listed_place *b)
{
    return a->function == b->function && a->file == b->file && a->line == b->line;
}

/* Says where the instruction comes from, as far as that differs from the one before, which may be
 * NULL. Of a library's nested inlined functions it names only the outermost and the innermost. */
static struct sp_error *add_places(struct assembly *assembly,
                                   const struct sp_listed_instruction *listed,
                                   const struct sp_listed_instruction *before)
{
    uint32_t innermost = listed->place_count - 1, first = 0;
    while (before && first < SP_MIN(listed->place_count, before->place_count) &&
           is_same_place(place_at(listed, first), place_at(before, first)))
        first++;
    /* Back from inlined code, the line that called it is named again. */
    if (before && before->place_count > listed->place_count)
        first = SP_MIN(first, innermost);
    bool is_in_library = false;
    for (uint32_t level = 0; level <= innermost; level++) {
        bool was_in_library = is_in_library;
        is_in_library = sp_is_library_source(place_at(listed, level)->file ?: "");
        if (level >= first && (level == innermost || !is_in_library || !was_in_library))
            SP_TRY(add_place(assembly, listed, level));
    }
    return NULL;
}

/* Sets `is_shown` for the instructions within --context of one that has a cost. */
static void choose_instructions(const struct assembly *assembly, const struct sp_listing *listing,
                                bool *is_shown)
{
    const struct sp_report_options *options = assembly->report->options;
    size_t count = listing->instructions.count, marked_to = 0;
    size_t context = options->has_context ? options->context_lines : count;
    for (size_t i = 0; i < count; i++) {
        if (!cost_of(assembly, &listing->instructions.items[i]).total_samples)
            continue;
        marked_to = SP_MAX(marked_to, i - SP_MIN(i, context));
        for (; marked_to < SP_MIN(i + context + 1, count); marked_to++)
            is_shown[marked_to] = true;
    }
}

static struct sp_error *add_rows(struct assembly *assembly, const struct sp_listing *listing)
{
    SP_AUTO_FREE bool *is_shown = calloc(listing->instructions.count + 1, sizeof *is_shown);
    SP_TRY_ALLOC(is_shown);
    choose_instructions(assembly, listing, is_shown);
    const struct sp_listed_instruction *before = NULL;
    for (size_t i = 0; i < listing->instructions.count; i++) {
        const struct sp_listed_instruction *listed = &listing->instructions.items[i];
        if (!is_shown[i])
            continue;
        if (!sp_printer_is_prose(assembly->report->printer)) {
            struct sp_value address = sp_cell_text(&assembly->cells, "0x%" PRIx64, listed->address);
            SP_TRY(add_record(assembly, listed, address, cost_of(assembly, listed)));
            continue;
        }
        if (before && (listed->follows_gap || before + 1 != listed))
            SP_TRY(add_remark(assembly, SP_STYLE_DIM, sp_text_value("  ...")));
        SP_TRY(add_places(assembly, listed, before));
        SP_TRY(add_instruction(assembly, listed));
        before = listed;
    }
    return NULL;
}

static struct sp_error *add_cost_without_address(struct assembly *assembly,
                                                 const struct sp_address_cost *found)
{
    const struct sp_profile *profile = assembly->report->profile;
    const struct sp_value no_address = {0};
    if (sp_printer_is_prose(assembly->report->printer))
        return add_row(assembly, found->cost, no_address, sp_text_value("  [no address]"));
    const struct sp_listed_place place = {.function =
                                              profile->functions.items[assembly->function_id].name};
    const struct sp_listed_instruction listed = {.places = &place, .place_count = 1};
    return add_record(assembly, &listed, no_address, found->cost);
}

/* A listing may be thousands of rows long, so its start says what to search for. */
static struct sp_error *print_hottest(struct assembly *assembly, const struct sp_listing *listing)
{
    struct {
        uint64_t address;
        int64_t self;
    } hottest[HOTTEST_NAMED + 1] = {0};
    SP_FOR_EACH (listed, &listing->instructions) {
        int64_t self = cost_of(assembly, listed).self;
        size_t place = HOTTEST_NAMED;
        for (; place > 0 && hottest[place - 1].self < self; place--)
            hottest[place] = hottest[place - 1];
        hottest[place].address = listed->address;
        hottest[place].self = self;
    }
    SP_AUTO_BUFFER struct sp_buffer text = {0};
    for (size_t i = 0; i < HOTTEST_NAMED && hottest[i].self; i++)
        sp_buffer_printf(
            &text, "%s0x%" PRIx64 " (%.1f%%)", i ? ", " : "", hottest[i].address,
            sp_percent((double)hottest[i].self, (double)assembly->overview.shown.weight));
    SP_TRY_ALLOC(sp_buffer_string(&text));
    if (text.size)
        sp_print_paragraph(assembly->report->printer, SP_STYLE_DIM, 0, "Hottest: %s", text.data);
    return NULL;
}

static struct sp_error *warn_of_no_code(struct assembly *assembly, const char *problem)
{
    const struct sp_profile_function *function =
        &assembly->report->profile->functions.items[assembly->function_id];
    if (sp_map_find(&assembly->warned_modules, function->module_id))
        return NULL;
    SP_AUTO_BUFFER struct sp_buffer text = {0};
    sp_append_printable(&text, function->name);
    sp_buffer_text(&text, ": ");
    sp_append_printable(&text, problem);
    SP_TRY_ALLOC(sp_buffer_string(&text));
    assembly->report->warn("warning: no instructions for %s", text.data);
    return sp_map_set(&assembly->warned_modules, function->module_id, 1);
}

static struct sp_error *add_function(struct assembly *assembly, uint32_t function_id)
{
    SP_AUTO_LISTING struct sp_listing listing = {0};
    assembly->function_id = function_id;
    SP_TRY(sp_list_function(assembly->lister, function_id, &listing));
    SP_TRY(print_hottest(assembly, &listing));
    SP_TRY(sp_printer_flush(assembly->report->printer));
    if (listing.problem)
        SP_TRY(warn_of_no_code(assembly, listing.problem));
    SP_TRY(add_rows(assembly, &listing));
    const struct sp_address_cost *without_address =
        sp_find_cost_without_address(&assembly->costs, assembly->report->profile, function_id);
    if (without_address)
        SP_TRY(add_cost_without_address(assembly, without_address));
    if (!listing.instructions.count && !without_address)
        return NULL;
    return sp_cells_end_section(&assembly->cells);
}

static struct sp_error *sum_modules_of(struct assembly *assembly, const struct sp_totals *matches)
{
    const struct sp_profile *profile = assembly->report->profile;
    SP_AUTO_FREE bool *modules = calloc(profile->modules.count, sizeof *modules);
    SP_TRY_ALLOC(modules);
    SP_FOR_EACH (match, &matches->rows)
        modules[profile->functions.items[match->function_id].module_id] = true;
    return sp_sum_addresses(profile, sp_lister_code(assembly->lister), modules, &assembly->costs);
}

struct sp_error *sp_report_assembly(const struct sp_report *report)
{
    __attribute__((cleanup(free_assembly))) struct assembly assembly = {
        .report = report,
        .overview = sp_overview_of(report->profile),
        .sources = {.report = report, .may_lack_libraries = true},
        .cells.table.printer = report->printer,
    };
    SP_AUTO_TOTALS struct sp_totals matches = {0};
    size_t left_out;
    SP_TRY(sp_require_addresses(report->profile));
    SP_TRY(sp_find_matches(report, &matches, &left_out));
    SP_TRY(sp_selection_load_stacks(report->selection));
    SP_TRY(sp_lister_create(report->database, report->profile, report->search, &assembly.lister));
    SP_TRY(sum_modules_of(&assembly, &matches));
    sp_print_overview(report->printer, report->profile);
    SP_FOR_EACH (match, &matches.rows) {
        if (match != matches.rows.items)
            sp_print_blank_line(report->printer);
        sp_print_match(report, match);
        SP_TRY(add_function(&assembly, match->function_id));
    }
    if (!sp_printer_is_prose(report->printer))
        SP_TRY(sp_cells_finish(&assembly.cells));
    sp_print_left_out(report->printer, left_out, "matching function");
    return sp_printer_flush(report->printer);
}
