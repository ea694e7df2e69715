/* A JVM writes its perf map only at its exit or when asked, and afterwards is too late. So sp-rec
 * says what to do as soon as it sees one. It does not ask by itself: that takes a signal, starts a
 * thread in the JVM, and may print a thread dump among the program's output. */
#pragma once

#include "recorder/session/options.h"
#include "recorder/target/tracker.h"

enum {
    SP_MOST_JVMS_NOTICED = 3
};

/* Zeroed, it has said nothing. */
struct sp_jvm_notices {
    uint32_t pids[SP_MOST_JVMS_NOTICED];
    uint32_t count;
};

/* Sees each mapping of a process, restated ones too. */
void sp_notice_jvm(struct sp_jvm_notices *notices, const struct sp_rec_options *options,
                   const struct sp_tracked_process *process, const struct sp_map_record *map);
