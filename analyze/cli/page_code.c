#include "analyze/cli/page_code.h"

#include "analyze/listing/lister.h"
#include "analyze/query/own_code.h"
#include "analyze/report/sources.h"
#include "formats/base/text.h"
#include "formats/export/html/html.h"
#include "formats/profile/redacted.h"

struct page_code {
    struct sp_lister *lister;
    struct sp_sources sources;
    const char *first_missing; /* of the sources that are no library's */
};

static void free_page_code(struct page_code *code)
{
    sp_lister_destroy(code->lister);
    sp_sources_free(&code->sources);
}

/* The page has a note at each file. A line for each on stderr would be hundreds. */
static void keep_quiet(const char *format, ...)
{
    (void)format;
}

static struct sp_error *list_code(void *context, uint32_t function_id, struct sp_listing *listing)
{
    struct page_code *code = context;
    return sp_list_function(code->lister, function_id, listing);
}

static struct sp_error *read_code(void *context, const char *path, uint32_t function_id,
                                  uint32_t line, struct sp_html_source_file *file)
{
    struct page_code *code = context;
    const struct sp_source_file *source;
    SP_TRY(sp_sources_read(&code->sources, path, function_id, line, &source));
    *file = (struct sp_html_source_file){source->lines.items, source->lines.count, source->doubt};
    if (source->lines.count)
        return NULL;
    file->note = "the export could not read this file; --source-map OLD=NEW says where it is";
    if (!code->first_missing && path[0] == '/' && !sp_is_library_source(path))
        code->first_missing = path;
    return NULL;
}

struct sp_error *sp_cli_write_page_with_code(const struct sp_report *report,
                                             bool with_command_lines, struct sp_output *output)
{
    struct sp_report quiet = *report;
    quiet.warn = keep_quiet;
    __attribute__((cleanup(free_page_code))) struct page_code code = {.sources.report = &quiet};
    SP_TRY(sp_lister_create(report->database, report->profile, report->search, &code.lister));
    SP_AUTO_REDACTED struct sp_redacted_profile redacted = {0};
    SP_TRY(sp_redact_profile(report->profile, &redacted));
    struct sp_html_code callbacks = {.list = list_code, .read = read_code, .context = &code};
    const struct sp_profile *profile = with_command_lines ? report->profile : &redacted.profile;
    SP_TRY(sp_export_html_with_code(profile, &callbacks, output));

    if (code.first_missing) {
        SP_AUTO_BUFFER struct sp_buffer path = {0};
        sp_append_printable(&path, code.first_missing);
        SP_TRY_ALLOC(sp_buffer_string(&path));
        report->warn("the page lacks sources, such as %s; --source-map OLD=NEW says where they are",
                     path.data);
    }
    if (callbacks.functions_left_out)
        report->warn("the page has %d MiB of code, and no room for the %zu least costly functions",
                     SP_HTML_MOST_LISTING_BYTES >> 20, callbacks.functions_left_out);
    return NULL;
}
