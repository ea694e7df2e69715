#include <string.h>

#include "recorder/options.h"

static const char help[] =
    "Usage: sp-rec [OPTION]... [--] COMMAND [ARG]...\n"
    "       sp-rec [OPTION]... {-p PID[,PID]... | --cgroup DIR | -a} [COMMAND [ARG]...]\n"
    "Record samples of registers and stacks into a spool, for sp-analyze to unwind.\n"
    "\n"
    "What to record (by default COMMAND, and all that it starts):\n"
    "  -p, --pid PID[,PID]     running processes, with their threads and descendants\n"
    "      --cgroup DIR        whatever runs in a cgroup\n"
    "  -a, --all               the whole system\n"
    "  -d, --duration SECONDS  stop recording after this long; a command runs on\n"
    "With -p, --cgroup or -a, a COMMAND only sets how long to record.\n"
    "\n"
    "Sampling:\n"
    "  -e, --event EVENT       what to sample, repeatable (default cpu)\n"
    "  -F, --frequency HZ      rate of the preceding -e, else of all (default 999)\n"
    "  -c, --period COUNT      one sample every COUNT events; nanoseconds for cpu\n"
    "      --stack-size BYTES  stack to copy (default 65528, the kernel's maximum)\n"
    "      --off-cpu           also record time spent blocked, or waiting for a CPU\n"
    "      --heap[=BYTES]      also sample an allocation every BYTES (default 512K)\n"
    "      --regions           record the regions that the program marks\n"
    "      --paused            sample nothing until the program asks for it\n"
    "      --backend NAME      perf, signal, or auto (default): perf if it is allowed\n"
    "\n"
    "Output:\n"
    "  -o, --output FILE       the spool, or - for stdout (default raw.bin);\n"
    "                          an existing file becomes FILE.old\n"
    "      --rotate SECONDS    write FILE.000001, FILE.000002, ..., each of this length\n"
    "      --keep N            with --rotate, remove all but the newest N files\n"
    "      --scrub             keep only what unwinding needs, and no arguments\n"
    "      --embed             put the sampled binaries in the spool (default with -o -)\n"
    "      --no-embed          do not\n"
    "      --no-cache          keep no copies of binaries under XDG_CACHE_HOME\n"
    "      --cache-size BYTES  the most that those copies may take\n"
    "      --label KEY=VALUE   tag the run, repeatable\n"
    "  -q, --quiet             print only warnings and errors\n"
    "  -h, --help              print this help\n"
    "      --version           print the version\n"
    "\n"
    "BYTES takes the suffixes K, M and G; SECONDS a fraction, or ms, s, m and h.\n"
    "The exit status is the command's (128 + N for signal N), or 0 without one; 125 if\n"
    "sp-rec fails, 126 if the command cannot be run, and 127 if it is not found.\n"
    "\n"
    "Events (those from cycles on need hardware counters):\n";

void sp_rec_print_help(FILE *out)
{
    enum {
        WIDTH = 80
    };
    fputs(help, out);
    size_t column = 0;
    for (const struct sp_event_kind *kind = sp_event_kinds; kind->name; kind++) {
        bool wraps = column + strlen(kind->name) >= WIDTH;
        column = wraps ? 0 : column;
        column += (size_t)fprintf(out, "%s%s %s", wraps ? "\n" : "", column ? "" : " ", kind->name);
    }
    fputc('\n', out);
}
