/* CFI for register number 67 million, for which libdw would allocate a gigabyte. */
#include "spin.h"

KEEP void outer(void)
{
    __asm__ volatile(".cfi_escape 0x07, 0xab, 0x90, 0xff, 0x1f");
    SPIN();
}
