/* Whether a name is free for a spool. Two things keep it from being so: a file of another kind, and
 * a recorder that is writing it. A recorder locks its spool for as long as it has it open, so the
 * lock needs no file of its own, and ends with the recorder. */
#pragma once

#include <stdbool.h>

enum sp_occupant {
    SP_OCCUPANT_NONE,
    SP_OCCUPANT_EMPTY,
    SP_OCCUPANT_SPOOL,
    SP_OCCUPANT_LIVE_SPOOL,
    SP_OCCUPANT_UNREADABLE,
    SP_OCCUPANT_OTHER,
};

enum sp_occupant sp_occupant_of(int directory_fd, const char *name);

/* Locks a file that is open for writing. False if another recorder has; a file system that has no
 * locks refuses nobody. */
bool sp_claim(int fd);
