#include "analyze/report/sources.h"

#include "analyze/query/own_code.h"
#include "formats/base/clock.h"
#include "formats/base/text.h"

enum {
    TAB_STOP = 4
};

struct sp_read_source {
    struct sp_source_file file;
    bool is_warned_of;
};

/* A file that was changed after the recording began is newer than the binary, whenever that was
 * built. */
static int64_t built_before_ns(const struct sp_profile *profile, uint32_t function_id)
{
    int64_t mtime_ns =
        profile->modules.items[profile->functions.items[function_id].module_id].mtime_ns;
    if (mtime_ns > 0)
        return mtime_ns;
    int64_t start_ns = sp_profile_start_ns(profile->run);
    if (start_ns == SP_UNKNOWN)
        return INT64_MAX;
    /* The start may be known only to the second. */
    return start_ns + (int64_t)SP_NS_PER_SECOND;
}

static struct sp_error *read_source(struct sp_sources *sources, const char *path,
                                    struct sp_read_source *source)
{
    const struct sp_report *report = sources->report;
    SP_AUTO(sp_error_destroy)
    struct sp_error *error = sp_source_file_read(&source->file, path, report->options);
    if (!error || error->kind == SP_ERROR_NO_MEMORY)
        return SP_TAKE(error);
    source->is_warned_of = true;
    if (sources->may_lack_libraries && sp_is_library_source(path))
        return NULL;
    SP_AUTO_BUFFER struct sp_buffer message = {0};
    sp_append_printable(&message, error->message);
    SP_TRY_ALLOC(sp_buffer_string(&message));
    report->warn("%s; --source-map OLD=NEW says where the sources are", message.data);
    return NULL;
}

static struct sp_error *check_source(const struct sp_report *report, struct sp_read_source *source,
                                     uint32_t function_id, uint32_t line)
{
    bool is_newer = source->file.mtime_ns > built_before_ns(report->profile, function_id);
    if (source->is_warned_of || (!is_newer && line <= source->file.lines.count))
        return NULL;
    source->is_warned_of = true;
    source->file.doubt = "the binary was built from another version of this file";
    if (is_newer)
        source->file.doubt = "this file is newer than the binary, so its lines may have moved";
    SP_AUTO_BUFFER struct sp_buffer name = {0};
    sp_append_printable(&name, (const char *)source->file.path.data);
    SP_TRY_ALLOC(sp_buffer_string(&name));
    if (is_newer)
        report->warn("warning: %s is newer than the binary, so its lines may have moved",
                     name.data);
    else
        report->warn("warning: %s has no line %u, so the binary was built from another version",
                     name.data, line);
    return NULL;
}

struct sp_error *sp_sources_read(struct sp_sources *sources, const char *path, uint32_t function_id,
                                 uint32_t line, const struct sp_source_file **file)
{
    static const struct sp_source_file no_file;
    *file = &no_file;
    if (!path)
        return NULL;
    uint32_t number;
    SP_TRY(sp_intern_string(&sources->paths, path, &number));
    SP_TRY(sp_vector_resize(&sources->files, sources->paths.keys.count));
    struct sp_read_source **source = &sources->files.items[number];
    if (!*source) {
        SP_TRY_ALLOC(*source = calloc(1, sizeof **source));
        SP_TRY(read_source(sources, path, *source));
    }
    *file = &(*source)->file;
    return check_source(sources->report, *source, function_id, line);
}

void sp_sources_free(struct sp_sources *sources)
{
    SP_FOR_EACH (source, &sources->files) {
        if (*source)
            sp_source_file_free(&(*source)->file);
        free(*source);
    }
    sp_vector_free(&sources->files);
    sp_interner_free(&sources->paths);
}

struct sp_value sp_cell_source(struct sp_cells *cells, const char *text)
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
