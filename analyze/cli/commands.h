/* The subcommands. `argv[0]` is the subcommand's name, and each answers --help itself. An error is
 * printed by main, and exits with SP_EXIT_USAGE or SP_EXIT_ERROR by its kind. */
#pragma once

#include "formats/base/error.h"

enum sp_exit_status {
    SP_EXIT_OK,
    SP_EXIT_ERROR,
    SP_EXIT_USAGE,
    SP_EXIT_CHECK_FAILED,
    SP_EXIT_TOO_LITTLE_DATA,
};

/* `*status` starts as SP_EXIT_OK. */
typedef struct sp_error *sp_command(int argc, char **argv, enum sp_exit_status *status);

sp_command sp_command_analyze, sp_command_info, sp_command_top, sp_command_timeline,
    sp_command_tree, sp_command_callers, sp_command_annotate, sp_command_diff, sp_command_query,
    sp_command_export, sp_command_symbolize, sp_command_pack, sp_command_dump, sp_command_waits,
    sp_command_slow, sp_command_budget;

/* Prints "sp-analyze: MESSAGE" on stderr, with control characters escaped. */
SP_PRINTF(1) void sp_cli_notice(const char *format, ...);

/* Reports any write to stdout that has failed, once. */
SP_MUST_CHECK struct sp_error *sp_cli_flush_stdout(void);
