#include "formats/base/pages.h"

#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    SMALLEST_BLOCK = 128 << 10,
    POPULATE_WRITE = 23, /* MADV_POPULATE_WRITE, from Linux 5.14 */
};

void sp_populate(void *block, size_t size)
{
    if (size < SMALLEST_BLOCK)
        return;
    size_t into_page = (uintptr_t)block % (size_t)getpagesize();
    madvise((char *)block - into_page, size + into_page, POPULATE_WRITE);
}
