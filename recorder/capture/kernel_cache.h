/* A copy of the kernel's own functions, kept from one recording to the next. The kernel takes a
 * tenth of a second to print /proc/kallsyms, which is more than all else in a short recording.
 *
 * The copy holds for one boot, and leaves out modules and BPF programs, which come and go. Its
 * addresses are relative to _stext, so it does not give away where the kernel is, and is of no use
 * to a recording that may not know. Any failure only means that /proc/kallsyms is read. */
#pragma once

#include "formats/kallsyms/kallsyms.h"

#define SP_KALLSYMS_PATH "/proc/kallsyms"

/* Fills an empty table. After false, the table must be freed. */
bool sp_kernel_cache_load(struct sp_kallsyms *table);

/* Writes nothing if the copy would take more than `limit` bytes. */
void sp_kernel_cache_store(const struct sp_kallsyms *table, uint64_t limit);
