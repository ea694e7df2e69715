/* What every command that reads a PROFILE shares: the filters, and opening it. */
#pragma once

#include "analyze/cli/analysis_options.h"
#include "analyze/query/selection.h"

enum {
    SP_OPTION_RUN = 0x1100,
    SP_OPTION_EVENT,
    SP_OPTION_PID,
    SP_OPTION_TID,
    SP_OPTION_PROCESS,
    SP_OPTION_THREAD,
    SP_OPTION_FROM,
    SP_OPTION_TO,
    SP_OPTION_REGION,
    SP_OPTION_HEAP_VIEW,
    SP_OPTION_FOCUS,
    SP_OPTION_IGNORE,
    SP_OPTION_HIDE,
    SP_OPTION_HIDE_MODULE,
    SP_OPTION_MINE,
    SP_OPTION_FOLD_RECURSION,
    SP_OPTION_NO_INLINES,
    SP_OPTION_WHERE,
};

/* clang-format off */
#define SP_PROFILE_LONG_OPTIONS                                                                    \
    {"run", required_argument, NULL, SP_OPTION_RUN},                                               \
    {"event", required_argument, NULL, SP_OPTION_EVENT},                                           \
    {"pid", required_argument, NULL, SP_OPTION_PID},                                               \
    {"tid", required_argument, NULL, SP_OPTION_TID},                                               \
    {"process", required_argument, NULL, SP_OPTION_PROCESS},                                       \
    {"thread", required_argument, NULL, SP_OPTION_THREAD},                                         \
    {"from", required_argument, NULL, SP_OPTION_FROM},                                             \
    {"to", required_argument, NULL, SP_OPTION_TO},                                                 \
    {"region", required_argument, NULL, SP_OPTION_REGION},                                         \
    {"heap-view", required_argument, NULL, SP_OPTION_HEAP_VIEW},                                   \
    {"focus", required_argument, NULL, SP_OPTION_FOCUS},                                           \
    {"ignore", required_argument, NULL, SP_OPTION_IGNORE},                                         \
    {"hide", required_argument, NULL, SP_OPTION_HIDE},                                             \
    {"mine", optional_argument, NULL, SP_OPTION_MINE},                                             \
    {"fold-recursion", no_argument, NULL, SP_OPTION_FOLD_RECURSION},                               \
    {"hide-module", required_argument, NULL, SP_OPTION_HIDE_MODULE},                               \
    {"no-inlines", no_argument, NULL, SP_OPTION_NO_INLINES},                                       \
    {"where", required_argument, NULL, SP_OPTION_WHERE},                                           \
    SP_ANALYSIS_LONG_OPTIONS
/* clang-format on */

#define SP_PROFILE_OPTIONS_HELP                                                                    \
    "Filters, applied before any total (a NAME may hold the wildcards * ? and [...]):\n"           \
    "  --run RUN            ID[,ID], a label's KEY=VALUE, last or all\n"                           \
    "  --event EVENT        cpu, off-cpu, runnable, wall (those three), heap, or perf's name\n"    \
    "  --pid PID[,PID]      only these processes\n"                                                \
    "  --tid TID[,TID]      only these threads\n"                                                  \
    "  --process NAME       only processes of this name or command line\n"                         \
    "  --thread NAME        only threads of this name\n"                                           \
    "  --from TIME          only from this time: seconds from the start (2.5) or from the\n"       \
    "                       end (-10), a time of day (14:03:07), or a date and time\n"             \
    "  --to TIME            only before this time\n"                                               \
    "  --region NAME        only inside this marked region, or one nested in it\n"                 \
    "  --heap-view VIEW     allocated, peak (live at the peak) or leaked (never freed)\n"          \
    "  --focus REGEX        only stacks that hold a matching function\n"                           \
    "  --ignore REGEX       only stacks that hold no matching function\n"                          \
    "  --hide REGEX         charge the matching functions to their callers\n"                      \
    "  --hide-module NAME   charge this module's frames to their callers\n"                        \
    "  --mine[=DIR]         charge libraries, or all that is not under DIR, to your code\n"        \
    "  --fold-recursion     show a recursion as one call\n"                                        \
    "  --no-inlines         charge inlined code to the function that holds it\n"                   \
    "  --where SQL          only the rows of `samples` for which this is true\n"                   \
    "\n"                                                                                           \
    "For a PROFILE that is a spool or a perf.data, and so is analyzed "                            \
    "first:\n" SP_ANALYSIS_OPTIONS_HELP

/* Zeroed, it holds the defaults. */
struct sp_profile_options {
    struct sp_filter filter;
    struct sp_analysis_options analysis;
};

/* Takes a filter or an analysis option, and ignores any other. */
SP_MUST_CHECK struct sp_error *sp_profile_option(struct sp_profile_options *options, int option,
                                                 const char *value);
void sp_profile_options_free(struct sp_profile_options *options);
#define SP_AUTO_PROFILE_OPTIONS __attribute__((cleanup(sp_profile_options_free)))

/* Opens a database, or analyzes any other input (also "-") into one that leaves no file behind. */
SP_MUST_CHECK struct sp_error *sp_cli_open_database(const struct sp_analysis_options *options,
                                                    const char *path,
                                                    struct sp_database **database);

/* The same for any number of recordings. `name` is what messages call them. */
SP_MUST_CHECK struct sp_error *sp_cli_open_recordings(const struct sp_analysis_options *options,
                                                      const char *const *inputs, size_t input_count,
                                                      const char *name,
                                                      struct sp_database **database);

/* Zeroed, it is closed. */
struct sp_open_profile {
    struct sp_database *database;
    struct sp_selection *selection;
    const struct sp_profile *profile;
};

/* sp_cli_open_database, then sp_select, whose notice it prints. `options` must outlive `opened`,
 * which needs closing after a failure too. */
SP_MUST_CHECK struct sp_error *sp_cli_open_profile(const struct sp_profile_options *options,
                                                   const char *path, enum sp_scope scope,
                                                   struct sp_open_profile *opened);
void sp_cli_close_profile(struct sp_open_profile *opened);
#define SP_AUTO_OPEN_PROFILE __attribute__((cleanup(sp_cli_close_profile)))

/* Writes the database to `fd`, as JSON. `views` is as for sp_export_json_views. */
SP_MUST_CHECK struct sp_error *sp_cli_write_json(struct sp_database *database, uint64_t views,
                                                 int fd, const char *output_name);
