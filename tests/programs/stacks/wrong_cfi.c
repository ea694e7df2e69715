/* CFI that overlooks a push, so that a function pointer seems to be the return address. */
#include "spin.h"

KEEP void decoy(void)
{
    SPIN_FOR(3);
}

void misdescribed(long rounds, void (*pushed)(void));
__asm__(".text\n.type misdescribed,@function\nmisdescribed:\n.cfi_startproc\n"
        "push %rsi\n1: dec %rdi\njnz 1b\npop %rsi\nret\n"
        ".cfi_endproc\n.size misdescribed,.-misdescribed");

KEEP void outer(void)
{
    misdescribed(300000000, decoy);
    BARRIER();
}
