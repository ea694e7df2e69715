/* Makes a spool that holds the files that its analysis needs. */
#pragma once

#include "analyze/module/module.h"

struct sp_bundle_options {
    const char *input;
    struct sp_module_search search; /* without attachments, which come from the input */
    int fd;
    const char *output_name;
    /* Told of each binary that samples lead into and that was not found. */
    void (*report_missing)(const struct sp_module_info *module);
};

struct sp_bundle_result {
    size_t added_files, missing_binaries;
    uint64_t added_bytes; /* before compression */
    bool intact;          /* false if the input is cut or damaged, and so the bundle too */
};

/* A spool is copied as it is, with the files after it. A perf.data is converted. */
SP_MUST_CHECK struct sp_error *sp_bundle_write(const struct sp_bundle_options *options,
                                               struct sp_bundle_result *result);
