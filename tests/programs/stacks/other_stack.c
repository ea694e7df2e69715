/* Calls on in a new piece of stack, as -fsplit-stack and Rust's stacker do. */
#include <stdlib.h>

#include "spin.h"

enum {
    STACK_SIZE = 1 << 16
};

void on_stack(void (*function)(void), void *top);
__asm__(".text\n.type on_stack,@function\non_stack:\n.cfi_startproc\n"
        "push %rbp\n.cfi_def_cfa_offset 16\n.cfi_offset %rbp,-16\n"
        "mov %rsp,%rbp\n.cfi_def_cfa_register %rbp\n"
        "mov %rsi,%rsp\ncall *%rdi\nleave\n.cfi_def_cfa %rsp,8\nret\n"
        ".cfi_endproc\n.size on_stack,.-on_stack");

KEEP static void leaf(void)
{
    SPIN_FOR(100000000UL);
}

KEEP void outer(void)
{
    char *stack = malloc(STACK_SIZE);
    on_stack(leaf, stack + STACK_SIZE);
    free(stack);
}
