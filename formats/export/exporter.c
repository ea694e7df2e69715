#include "formats/export/exporter.h"

#include <fnmatch.h>

#include "formats/base/text.h"

const struct sp_exporter sp_exporters[] = {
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
