/* What sp-rec writes to its standard output once it is recording a program that has started it
 * through spoolprof/record.h. */
#pragma once

#include <stdbool.h>

/* sp-rec's option for that. It is no public interface. */
#define SP_LIBRARY_OPTION "with-library"

struct sp_greeting {
    char version[16];  /* the channel is no stable format, so both ends must have one version */
    bool needs_timers; /* there are no perf events, so the program must sample itself */
    int channel_id;    /* then: the narrow channel's System V ID */
};
