#include "recorder/session/jvm_notice.h"

#include <inttypes.h>

#include "formats/base/text.h"
#include "recorder/session/notice.h"

#define DUMP_AT_EXIT "+DumpPerfMapAtExit"
#define DUMP_NOW "Compiler.perfmap"

static bool holds(const char *text, const char *part)
{
    return text && strstr(text, part);
}

static bool command_holds(const struct sp_rec_options *options, const char *part)
{
    for (char **word = options->command; word && *word; word++) {
        if (holds(*word, part))
            return true;
    }
    return false;
}

static bool will_write_map(const struct sp_rec_options *options,
                           const struct sp_tracked_process *process)
{
    if (command_holds(options, DUMP_NOW))
        return true;
    bool may_outlive_recording = options->target.kind != SP_TARGET_COMMAND || options->duration_ns;
    if (may_outlive_recording)
        return false;
    return command_holds(options, DUMP_AT_EXIT) || holds(process->command, DUMP_AT_EXIT) ||
           holds(getenv("JAVA_TOOL_OPTIONS"), DUMP_AT_EXIT) ||
           holds(getenv("JDK_JAVA_OPTIONS"), DUMP_AT_EXIT);
}

void sp_notice_jvm(struct sp_jvm_notices *notices, const struct sp_rec_options *options,
                   const struct sp_tracked_process *process, const struct sp_map_record *map)
{
    if (options->quiet || notices->count == SP_MOST_JVMS_NOTICED ||
        !sp_starts_with(sp_base_name(map->path), "libjvm.so"))
        return;
    for (uint32_t i = 0; i < notices->count; i++) {
        if (notices->pids[i] == process->pid)
            return;
    }
    /* The jcmd that the user then runs is a JVM too. */
    if (strcmp(process->name, "jcmd") == 0 || will_write_map(options, process))
        return;
    notices->pids[notices->count++] = process->pid;
    sp_rec_notice("for the names of Java methods, run `jcmd %" PRIu32 " " DUMP_NOW
                  "` shortly before the recording ends",
                  process->pid);
}
