#include "formats/export/exporter.h"

#include <fnmatch.h>

#include "formats/base/text.h"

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
