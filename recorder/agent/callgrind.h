/* Passes the marks of spoolprof.h on to Callgrind. Without Valgrind, that does nothing. */
#pragma once

void sp_callgrind_start(char *const *environment);
void sp_callgrind_mark(int mark, const char *name);
