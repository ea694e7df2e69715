/* Reads files of /proc a line at a time. Built into both sp-rec and the agent, so it allocates
 * nothing. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Gives `take` the first 63 characters of each line. False if the file cannot be read. */
bool sp_read_lines(const char *path, void (*take)(const char *line, void *context), void *context);

/* Reads digits in lower case, and moves past the one character that follows them. */
uint64_t sp_take_number(const char **text, unsigned base);

/* How many seccomp filters the calling thread has. Before Linux 5.9 that is at most 1. */
unsigned sp_count_filters(void);
