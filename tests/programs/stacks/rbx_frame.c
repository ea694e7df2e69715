/* The frame address of `anchored` is held in rbx, which `leaf` never mentions. */
#include "spin.h"
KEEP void leaf(void)
{
    SPIN();
}
void anchored(void);
__asm__(".text\n.globl anchored\n.type anchored,@function\nanchored:\n.cfi_startproc\n"
        "push %rbx\n.cfi_adjust_cfa_offset 8\n.cfi_rel_offset rbx,0\n"
        "mov %rsp,%rbx\n.cfi_def_cfa_register rbx\nand $-64,%rsp\nsub $128,%rsp\ncall leaf\n"
        "mov %rbx,%rsp\n.cfi_def_cfa_register rsp\npop %rbx\n.cfi_adjust_cfa_offset -8\nret\n"
        ".cfi_endproc\n.size anchored,.-anchored");
KEEP void outer(void)
{
    anchored();
    BARRIER();
}
