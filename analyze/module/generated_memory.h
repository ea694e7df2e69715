/* Executable memory that no ELF file backs. It has no binary to look for: a perf map or a jitdump
 * names its code, and frame pointers lead through it. */
#pragma once

#include "formats/spool/record.h"

bool sp_is_generated_memory(const struct sp_map_record *mapping);

/* .NET runs its precompiled libraries from their PE files, which count as such memory. */
bool sp_is_pe_library(const char *path);
