/* A target's memory. Under Yama, as on Ubuntu, an ordinary user's process may open only that of its
 * descendants. The command descends from the supervisor and not from the recording's process, so
 * the supervisor opens it and lends the descriptor. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* /proc/TASK/mem, for reading; -1 on failure. For one thread only. */
int sp_memory_open(uint32_t task);

/* False unless all of it could be read. For the same thread. */
bool sp_memory_read_whole(uint32_t task, uint64_t address, void *buffer, size_t size);

/* Names the socket on which this process asks for what it is refused. */
void sp_memory_borrow_from(int link_fd);

/* Answers one request on the other end. False once that has closed. */
bool sp_memory_lend(int link_fd);
