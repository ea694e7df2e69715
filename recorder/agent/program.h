/* Looks at a program before it starts. Built into both sp-rec and the agent, so it allocates
 * nothing and is safe after vfork. */
#pragma once

#include <limits.h>

#include "formats/channel/layout.h"

bool sp_is_executable(const char *path);

/* Finds `name` as execvp does. `search_path` may be NULL. */
bool sp_find_program(const char *name, const char *search_path, char found[PATH_MAX]);

/* What will keep the agent from seeing the program, as far as its file tells. */
enum sp_obstacle sp_program_obstacle(const char *path);

/* The lower of `ulimit -v` and `ulimit -d`, in bytes. */
uint64_t sp_memory_limit(void);

/* Whether `ulimit -v` or `ulimit -d` is so low that the agent must take as little as it can. */
bool sp_has_tight_memory(void);
