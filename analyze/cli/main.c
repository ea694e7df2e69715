#include <errno.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "analyze/cli/commands.h"

static const struct {
    const char *name;
    sp_command *run;
} subcommands[] = {
    {"info", sp_command_info},         {"top", sp_command_top},
    {"timeline", sp_command_timeline}, {"tree", sp_command_tree},
    {"callers", sp_command_callers},   {"annotate", sp_command_annotate},
    {"diff", sp_command_diff},         {"query", sp_command_query},
    {"export", sp_command_export},     {"symbolize", sp_command_symbolize},
    {"pack", sp_command_pack},         {"dump", sp_command_dump},
    {"waits", sp_command_waits},       {"slow", sp_command_slow},
    {"budget", sp_command_budget},
};

int main(int argc, char **argv)
{
    /* Both then fail the write instead, so that outputs are finished or removed in order. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
#ifdef M_MMAP_THRESHOLD
    /* glibc would raise this as it goes, and large tables would then leave holes as they grow. */
    mallopt(M_MMAP_THRESHOLD, 256 << 10);
    mallopt(M_TRIM_THRESHOLD, 4 << 20);
#endif

    sp_command *run = sp_command_analyze;
    const char *name = NULL;
    for (size_t i = 0; argc > 1 && i < SP_COUNT_OF(subcommands); i++) {
        if (strcmp(argv[1], subcommands[i].name) == 0) {
            name = subcommands[i].name;
            run = subcommands[i].run;
        }
    }
    enum sp_exit_status status = SP_EXIT_OK;
    SP_AUTO(sp_error_destroy)
    struct sp_error *error = name ? run(argc - 1, argv + 1, &status) : run(argc, argv, &status);
    if (!error)
        error = sp_cli_flush_stdout();
    /* A reader that has seen enough, such as head, is no failure. */
    if (!error || error->errnum == EPIPE)
        return status;

    sp_cli_notice("%s", error->message);
    if (error->kind != SP_ERROR_USAGE)
        return SP_EXIT_ERROR;
    fprintf(stderr, "Try 'sp-analyze %s%s--help'.\n", name ? name : "", name ? " " : "");
    return SP_EXIT_USAGE;
}
