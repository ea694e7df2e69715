#pragma once

#include <stddef.h>

/* Has the kernel supply all pages of a large block that is about to be written. One at a time they
 * cost far more, and twice if they are read first, as a hash table's are. It is only a hint. */
void sp_populate(void *block, size_t size);
