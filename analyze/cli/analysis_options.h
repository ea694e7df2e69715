/* The options of every command that may analyze a recording. */
#pragma once

#include "analyze/ingest/inputs.h"
#include "formats/base/arguments.h"
#include "formats/base/vector.h"

enum {
    SP_OPTION_JOBS = 0x1000,
    SP_OPTION_DEBUG_DIR,
    SP_OPTION_SYSROOT,
    SP_OPTION_DEBUGINFOD,
    SP_OPTION_INTERPRETER_FRAMES,
    SP_OPTION_VALUES,
};

/* clang-format off */
/* Those for finding binaries, which commands that store no profile take too. */
#define SP_BINARY_LONG_OPTIONS                                                                     \
    {"jobs", required_argument, NULL, SP_OPTION_JOBS},                                             \
    {"debug-dir", required_argument, NULL, SP_OPTION_DEBUG_DIR},                                   \
    {"sysroot", required_argument, NULL, SP_OPTION_SYSROOT},                                       \
    {"debuginfod", no_argument, NULL, SP_OPTION_DEBUGINFOD}

#define SP_ANALYSIS_LONG_OPTIONS                                                                   \
    SP_BINARY_LONG_OPTIONS,                                                                        \
    {"values", required_argument, NULL, SP_OPTION_VALUES},                                         \
    {"interpreter-frames", no_argument, NULL, SP_OPTION_INTERPRETER_FRAMES}
/* clang-format on */

#define SP_BINARY_OPTIONS_HELP                                                                     \
    "  --debug-dir DIR      look here for binaries and debug files, by build ID or name\n"         \
    "  --sysroot DIR        the recorded machine's root directory\n"                               \
    "  --debuginfod         fetch what is missing from the servers in DEBUGINFOD_URLS\n"           \
    "  --jobs N             threads to use (default: the CPUs available)\n"

#define SP_ANALYSIS_OPTIONS_HELP                                                                   \
    SP_BINARY_OPTIONS_HELP                                                                         \
    "  --values REGEX       read the arguments of the matching functions from each sample\n"       \
    "  --interpreter-frames keep CPython's own frames among the Python frames\n"

/* Zeroed, it holds the defaults. */
struct sp_analysis_options {
    struct sp_ingest_options ingest;
    SP_VECTOR(const char *) debug_directories;
};

/* Takes one of the options above, and ignores any other. */
SP_MUST_CHECK struct sp_error *sp_analysis_option(struct sp_analysis_options *options, int option,
                                                  const char *value);
void sp_analysis_options_free(struct sp_analysis_options *options);
#define SP_AUTO_ANALYSIS_OPTIONS __attribute__((cleanup(sp_analysis_options_free)))

/* sp_ingest_inputs, with a progress bar where stderr is a terminal. */
SP_MUST_CHECK struct sp_error *sp_cli_ingest(const struct sp_analysis_options *options,
                                             const char *const *inputs, size_t input_count,
                                             struct sp_connection *connection,
                                             struct sp_ingest_result *result);
