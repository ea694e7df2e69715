/* The export formats. A new one is a file, a declaration here and a row in exporter.c. An
 * exporter is a function from a profile to bytes: it knows no database, filter or file name. */
#pragma once

#include "formats/export/output.h"
#include "formats/profile/profile.h"

/* The caller flushes `output`, and discards it after an error. */
typedef struct sp_error *sp_export_function(const struct sp_profile *profile,
                                            struct sp_output *output);

struct sp_exporter {
    const char *name;
    const char *file_names[4]; /* fnmatch patterns for the names that imply this format */
    const char *summary;       /* for --help */
    enum sp_scope scope;
    bool binary;
    bool is_data; /* for programs to read; the other formats are made to be passed around */
    sp_export_function *write;
};

/* Ends with a row whose name is NULL. The first match of a file name wins. */
extern const struct sp_exporter sp_exporters[];

/* Each returns NULL if there is none. */
const struct sp_exporter *sp_exporter_named(const char *name);
const struct sp_exporter *sp_exporter_for_file(const char *path);

/* Writes the profile in the exporter's format. Arguments can hold secrets, so a format that is not
 * data gets them only `with_command_lines`. */
SP_MUST_CHECK struct sp_error *sp_export(const struct sp_exporter *exporter,
                                         const struct sp_profile *profile, bool with_command_lines,
                                         struct sp_output *output);

sp_export_function sp_export_callgrind, sp_export_firefox, sp_export_folded, sp_export_html,
    sp_export_json, sp_export_jsonl, sp_export_pprof, sp_export_speedscope, sp_export_svg;
