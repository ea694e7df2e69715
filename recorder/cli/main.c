#include <errno.h>
#include <malloc.h>
#include <stdio.h>

#include "recorder/cli/arguments.h"
#include "recorder/cli/supervisor.h"
#include "recorder/session/notice.h"
#include "recorder/target/launch.h"

static struct sp_error *print_text(const struct sp_rec_options *options)
{
    if (options->wants_help)
        fputs(sp_rec_help, stdout);
    else
        puts("sp-rec " SP_VERSION);
    if (fflush(stdout))
        return sp_error_os(errno, "cannot write standard output");
    return NULL;
}

/* Chunks come and go several times a second. Their pages need not be faulted in each time. */
static void keep_freed_memory(void)
{
#ifdef M_TRIM_THRESHOLD
    mallopt(M_MMAP_THRESHOLD, 4 << 20);
    mallopt(M_TRIM_THRESHOLD, 16 << 20);
#endif
}

int main(int argc, char **argv)
{
    keep_freed_memory();
    __attribute__((cleanup(sp_rec_options_free))) struct sp_rec_options options = {0};
    struct sp_error *error = sp_rec_options_parse(argc, argv, &options);
    if (!error && !options.wants_help && !options.wants_version)
        return sp_supervise(&options);
    if (!error)
        error = print_text(&options);
    if (!error)
        return 0;
    sp_rec_report(error);
    return SP_EXIT_OWN_FAILURE;
}
