/* The last resort for a deleted library, which only a privileged recorder can open: what the loader
 * mapped of it is enough to unwind, and to name the exported functions. */
#pragma once

#include "recorder/capture/mapped_file.h"

/* As sp_mapped_file_open, but gives a nameless ELF file made of the read-only segments and the
 * dynamic section. Its mtime is a hash of its contents, and its inode is the mapping's. */
bool sp_memory_image_open(uint32_t task, const struct sp_map_record *map,
                          struct sp_mapped_file *file);
