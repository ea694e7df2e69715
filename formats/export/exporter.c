#include "formats/export/exporter.h"

#include <fnmatch.h>

#include "formats/base/text.h"
#include "formats/profile/redacted.h"

const struct sp_exporter sp_exporters[] = {
    {
        .name = "html",
        .file_names = {"*.html", "*.htm"},
        .summary = "an interactive flame graph, in one file that works offline",
        .scope = SP_SCOPE_ALL_EVENTS,
        .write = sp_export_html,
    },
    {
        .name = "svg",
        .file_names = {"*.svg"},
        .summary = "a still flame graph",
        .scope = SP_SCOPE_ONE_EVENT,
        .write = sp_export_svg,
    },
    {.name = "speedscope",
     .file_names = {"*.speedscope.json", "speedscope.json", "*.speedscope"},
     .summary = "for speedscope, each thread in time order",
     .write = sp_export_speedscope},
    {.name = "firefox",
     .file_names = {"*.firefox.json", "firefox.json", "*.firefox"},
     .summary = "for the Firefox Profiler",
     .write = sp_export_firefox},
    {.name = "json",
     .file_names = {"*.json"},
     .summary = "one object that holds every view",
     .scope = SP_SCOPE_EVERYTHING,
     .is_data = true,
     .write = sp_export_json},
    {.name = "jsonl",
     .file_names = {"*.jsonl", "*.ndjson"},
     .summary = "a self-contained line for each sample",
     .scope = SP_SCOPE_EVERYTHING,
     .is_data = true,
     .write = sp_export_jsonl},
    {.name = "folded",
     .file_names = {"*.folded", "*.collapsed"},
     .summary = "a line for each stack, for flame graph tools",
     .write = sp_export_folded},
    {.name = "pprof",
     .file_names = {"*.pb.gz", "*.pprof", "*.pprof.gz"},
     .summary = "for go tool pprof",
     .binary = true,
     .write = sp_export_pprof},
    {.name = "callgrind",
     .file_names = {"callgrind.out*", "*.callgrind"},
     .summary = "for KCachegrind and callgrind_annotate",
     .write = sp_export_callgrind},
    {.name = NULL},
};

const struct sp_exporter *sp_exporter_named(const char *name)
{
    for (const struct sp_exporter *exporter = sp_exporters; exporter->name; exporter++) {
        if (strcmp(exporter->name, name) == 0)
            return exporter;
    }
    return NULL;
}

const struct sp_exporter *sp_exporter_for_file(const char *path)
{
    for (const struct sp_exporter *exporter = sp_exporters; exporter->name; exporter++) {
        for (size_t i = 0; i < SP_COUNT_OF(exporter->file_names) && exporter->file_names[i]; i++) {
            if (fnmatch(exporter->file_names[i], sp_base_name(path), FNM_CASEFOLD) == 0)
                return exporter;
        }
    }
    return NULL;
}

struct sp_error *sp_export(const struct sp_exporter *exporter, const struct sp_profile *profile,
                           bool with_command_lines, struct sp_output *output)
{
    if (exporter->is_data || with_command_lines)
        return exporter->write(profile, output);
    SP_AUTO_REDACTED struct sp_redacted_profile redacted = {0};
    SP_TRY(sp_redact_profile(profile, &redacted));
    return exporter->write(&redacted.profile, output);
}
