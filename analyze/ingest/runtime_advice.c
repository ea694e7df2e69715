#include "analyze/ingest/runtime_advice.h"

#define UNNAMED "Samples fell in generated code without names. "

static const struct {
    const char *option; /* in a command line that asks for a map; NULL if there is none */
    const char *advice;
} runtimes[SP_RUNTIME_COUNT] = {
    [SP_RUNTIME_UNKNOWN] = {NULL, UNNAMED "Have what generates it write a perf map or a jitdump."},
    [SP_RUNTIME_PCRE] = {NULL, UNNAMED "If PCRE compiled it from regular expressions, it has none "
                                       "to give. Any other generator can write a perf map."},
    [SP_RUNTIME_POSTGRESQL] = {"jit_profiling_support",
                               UNNAMED "Start PostgreSQL with jit_profiling_support = on."},
    [SP_RUNTIME_PYTHON] = {NULL, UNNAMED "Have the Python library that generates it write a perf "
                                         "map or a jitdump."},
    [SP_RUNTIME_RUBY] = {"--yjit-perf", UNNAMED "Run ruby with --yjit-perf."},
    [SP_RUNTIME_LUAJIT] = {NULL, UNNAMED "Use a LuaJIT that is built with LUAJIT_USE_PERFTOOLS."},
    [SP_RUNTIME_ERLANG] = {"JPperf", UNNAMED "Run erl with +JPperf true."},
    [SP_RUNTIME_CHROMIUM] = {"--perf-", UNNAMED "Run Chromium with --js-flags=--perf-basic-prof, "
                                                "where its sandbox lets it write the map."},
    [SP_RUNTIME_NODE] = {"--perf-", UNNAMED "Run node with --perf-basic-prof."},
    [SP_RUNTIME_DOTNET] = {NULL, UNNAMED "Run it with DOTNET_PerfMapEnabled=1."},
    [SP_RUNTIME_JVM] = {"+DumpPerfMapAtExit",
                        UNNAMED "Run java with -XX:+UnlockDiagnosticVMOptions "
                                "-XX:+DumpPerfMapAtExit, or run `jcmd PID Compiler.perfmap` before "
                                "the recording ends."},
};

const char *sp_advice_on_unnamed_code(const struct sp_process_snapshot *process)
{
    bool is_jvm = process->runtime == SP_RUNTIME_JVM;
    if (process->jit_count && is_jvm)
        return UNNAMED "The JVM's map has only the code that was there when it was written.";
    if (process->jit_count && process->runtime == SP_RUNTIME_DOTNET)
        return UNNAMED ".NET lists precompiled methods only in its jitdump. Run it with "
                       "DOTNET_PerfMapEnabled=1 and DOTNET_PerfMapStubGranularity=2, or have it "
                       "compile them anew with DOTNET_ReadyToRun=0.";
    if (process->jit_count)
        return UNNAMED "The runtime's map does not list this code, or did not yet when the "
                       "recording ended.";
    const char *option = runtimes[process->runtime].option;
    if (!option || !process->command || !strstr(process->command, option))
        return runtimes[process->runtime].advice;
    if (is_jvm)
        return UNNAMED "The JVM had not written its map when the recording ended. Let it exit "
                       "normally, or run `jcmd PID Compiler.perfmap` before the end.";
    return UNNAMED "The runtime was asked for a map, and none was found. See that it may write "
                   "/tmp/perf-PID.map, and that the file is there until the recording ends.";
}

const char *sp_advice_on_missing_callers(const struct sp_process_snapshot *process)
{
    if (process->may_omit_frame_pointers)
        return "Stacks end in compiled Java code, which keeps no frame pointer. Run java with "
               "-XX:+PreserveFramePointer.";
    return "Stacks end in generated code that has no unwind data, and at that point no frame "
           "pointer to trust.";
}
