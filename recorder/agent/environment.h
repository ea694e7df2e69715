/* The variables that bring the agent into a program. Built into both sp-rec and the agent, so it
 * allocates nothing. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Its value is "CALLS.FILTERS.ID:COOKIE:PATH". CALLS are those that the agent may not make, and
 * FILTERS is how many seccomp filters they were learned from, or sp-rec itself has. Then come the
 * channel's segment and cookie, and the agent's file. The numbers are in hex. */
#define SP_CHANNEL_VARIABLE "SPOOLPROF_CHANNEL"
enum {
    SP_AGENT_ADDRESS_SIZE = 512,
    SP_FORBIDDEN_CALLS_DIGITS = 16,
    SP_FILTER_COUNT_DIGITS = 4,
    SP_SANDBOX_FIELDS_SIZE = SP_FORBIDDEN_CALLS_DIGITS + SP_FILTER_COUNT_DIGITS + 2,
};

/* The value of `name`, or NULL. Here and below, `environment` may be NULL. */
const char *sp_environment_value(char *const *environment, const char *name);

/* The PATH in a value of SP_CHANNEL_VARIABLE. */
const char *sp_agent_path_in(const char *address);

/* Whether two of its values lead to one sp-rec. */
bool sp_is_same_channel(const char *address, const char *other);

/* How many pointers' worth of room sp_edit_environment needs. */
size_t sp_environment_room(char *const *environment, const char *address);

/* Makes a copy in `room` that has no trace of any agent, and then adds the one at `address` unless
 * that is NULL. `own_path` is taken out of LD_PRELOAD even where no variable names it. */
void sp_edit_environment(char *const *environment, const char *own_path, const char *address,
                         char **room);
