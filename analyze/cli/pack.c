#include <stdio.h>

#include "analyze/cli/analysis_options.h"
#include "analyze/cli/commands.h"
#include "analyze/cli/output_file.h"
#include "analyze/pack/bundle.h"
#include "formats/base/staged_file.h"

static const char help[] =
    "Usage: sp-analyze pack [OPTION]... INPUT -o BUNDLE\n"
    "Write a spool that holds the binaries and debug files that INPUT needs, so that it gives the\n"
    "same database on a machine with none of them. INPUT is a spool, a perf.data file, or -.\n"
    "\n"
    "  -o, --output BUNDLE  the file to write, or -; an earlier one becomes BUNDLE.old\n"
    "  --force              replace a BUNDLE or BUNDLE.old that is not a spool\n"
    "  --strict             exit with 3 if a binary is missing, or INPUT is cut or damaged\n"
    "  -q, --quiet          print only warnings and errors\n" SP_BINARY_OPTIONS_HELP
    "  -h, --help           show this help\n";

struct pack_request {
    struct sp_bundle_options bundle;
    const char *output;
    bool force, strict, quiet;
};

static void report_missing(const struct sp_module_info *module)
{
    sp_cli_notice("warning: %s is not in the bundle: %s", module->path,
                  module->problem ? module->problem : "it was not found");
}

static struct sp_error *pack(struct pack_request *request, enum sp_exit_status *status)
{
    SP_AUTO(sp_staged_file_destroy) struct sp_staged_file *file = NULL;
    SP_TRY(sp_staged_file_create(request->output, 0600, &file));
    if (!request->force)
        SP_TRY(sp_check_output_kind(request->output, "spool"));
    if (file->staging_path)
        SP_TRY(sp_check_backup(file->path, "spool", &request->bundle.input, 1, request->force));
    if (isatty(file->fd))
        return sp_error_usage("a bundle is not text; give -o a file, or redirect the output");
    request->bundle.fd = file->fd;
    request->bundle.output_name =
        strcmp(request->output, "-") ? request->output : "standard output";
    struct sp_bundle_result result;
    SP_TRY(sp_bundle_write(&request->bundle, &result));
    SP_TRY(sp_staged_file_publish(file, true));
    sp_notice_if_exposed(request->output, sp_mode_for_inputs(&request->bundle.input, 1));

    if (!result.intact)
        sp_cli_notice("warning: %s is cut short or damaged, and so is the bundle",
                      request->bundle.input);
    if (!request->quiet)
        sp_cli_notice("wrote %s, adding %zu file%s (%.1f MB before compression)",
                      request->bundle.output_name, result.added_files,
                      result.added_files == 1 ? "" : "s", (double)result.added_bytes / 1e6);
    if (request->strict && (result.missing_binaries || !result.intact))
        *status = SP_EXIT_CHECK_FAILED;
    return NULL;
}

struct sp_error *sp_command_pack(int argc, char **argv, enum sp_exit_status *status)
{
    static const struct option options[] = {{"output", required_argument, NULL, 'o'},
                                            {"force", no_argument, NULL, 'f'},
                                            {"strict", no_argument, NULL, 's'},
                                            {"quiet", no_argument, NULL, 'q'},
                                            {"help", no_argument, NULL, 'h'},
                                            SP_BINARY_LONG_OPTIONS,
                                            {0}};
    SP_AUTO_ANALYSIS_OPTIONS struct sp_analysis_options analysis = {0};
    struct pack_request request = {.bundle.report_missing = report_missing};
    for (int option = 0; option != -1;) {
        SP_TRY(sp_next_option(argc, argv, ":o:qh", options, &option));
        if (option == 'h') {
            fputs(help, stdout);
            return NULL;
        }
        if (option == 'o')
            request.output = optarg;
        request.force |= option == 'f';
        request.strict |= option == 's';
        request.quiet |= option == 'q';
        SP_TRY(sp_analysis_option(&analysis, option, optarg));
    }
    if (argc - optind != 1)
        return sp_error_usage("pack takes one spool or perf.data file");
    if (!request.output)
        return sp_error_usage("pack needs -o BUNDLE");
    request.bundle.input = argv[optind];
    request.bundle.search = analysis.ingest.search;
    return pack(&request, status);
}
