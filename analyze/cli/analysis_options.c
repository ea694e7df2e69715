#include "analyze/cli/analysis_options.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

#include "formats/base/clock.h"

enum {
    MOST_JOBS = 1024,
    BAR_WIDTH = 30
};
#define REDRAW_INTERVAL_NS (100 * SP_NS_PER_MS)

static struct sp_error *check_directory(const char *option, const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return sp_error_os(errno, "%s %s", option, path);
    return S_ISDIR(status.st_mode) ? NULL : sp_error_os(ENOTDIR, "%s %s", option, path);
}

struct sp_error *sp_analysis_option(struct sp_analysis_options *options, int option,
                                    const char *value)
{
    struct sp_module_search *search = &options->ingest.search;
    uint64_t jobs;
    switch (option) {
    case SP_OPTION_JOBS:
        SP_TRY(sp_parse_count("--jobs", value, 1, MOST_JOBS, &jobs));
        options->ingest.jobs = (unsigned)jobs;
        return NULL;
    case SP_OPTION_DEBUG_DIR:
        SP_TRY(check_directory("--debug-dir", value));
        SP_TRY(sp_vector_push(&options->debug_directories, value));
        search->debug_directories = options->debug_directories.items;
        search->debug_directory_count = options->debug_directories.count;
        return NULL;
    case SP_OPTION_SYSROOT:
        search->sysroot = value;
        return check_directory("--sysroot", value);
    case SP_OPTION_VALUES:
        options->ingest.values = value;
        return NULL;
    case SP_OPTION_INTERPRETER_FRAMES:
        options->ingest.keeps_interpreter = true;
        return NULL;
    case SP_OPTION_DEBUGINFOD:
        search->debuginfod = true;
        return NULL;
    default:
        return NULL;
    }
}

void sp_analysis_options_free(struct sp_analysis_options *options)
{
    sp_vector_free(&options->debug_directories);
}

struct progress_bar {
    struct sp_progress progress;
    uint64_t drawn_ns;
};

static void draw(struct sp_progress *progress, uint64_t done, uint64_t total)
{
    struct progress_bar *bar = SP_CONTAINER_OF(progress, struct progress_bar, progress);
    uint64_t now = sp_clock_ns(CLOCK_MONOTONIC);
    if (bar->drawn_ns && now - bar->drawn_ns < REDRAW_INTERVAL_NS)
        return;
    bar->drawn_ns = now;
    int percent = done < total ? (int)(done * 100 / total) : 100;
    char cells[BAR_WIDTH + 1] = {0};
    memset(cells, '#', (size_t)percent * BAR_WIDTH / 100);
    fprintf(stderr, "\ranalyzing [%-*s] %3d%%", BAR_WIDTH, cells, percent);
}

struct sp_error *sp_cli_ingest(const struct sp_analysis_options *options, const char *const *inputs,
                               size_t input_count, struct sp_connection *connection,
                               struct sp_ingest_result *result)
{
    struct progress_bar bar = {.progress = {draw}};
    struct sp_ingest_options ingest = options->ingest;
    ingest.progress = isatty(STDERR_FILENO) ? &bar.progress : NULL;
    struct sp_error *error = sp_ingest_inputs(&ingest, inputs, input_count, connection, result);
    if (bar.drawn_ns)
        fputs("\r\033[K", stderr);
    return error;
}
