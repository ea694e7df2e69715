/* What the recorder, which copies perf maps and jitdumps, shares with their parsers. */
#pragma once

/* A line that sp-rec adds to a perf map, which has no times of its own: the lines that follow were
 * not yet in the file at this time, in decimal nanoseconds on the recording's clock. */
#define SP_PERF_MAP_TIME_MARK "# after "

enum {
    SP_MAX_JIT_FILE_SIZE = 1 << 30,
    SP_MAX_JIT_NAME_LENGTH = 65535,

    SP_JITDUMP_MAGIC = 0x4a695444,
    SP_JITDUMP_HEADER_SIZE = 40,
    SP_JITDUMP_PREFIX_SIZE = 16, /* a record's type, size and time */
    SP_JITDUMP_LOAD_SIZE = 56,   /* up to the name */
    SP_MAX_JITDUMP_RECORD = 64 << 20,
};

enum sp_jitdump_type {
    SP_JITDUMP_LOAD,
    SP_JITDUMP_MOVE,
    SP_JITDUMP_LINES,
    SP_JITDUMP_CLOSE,
    SP_JITDUMP_UNWINDING,
};
