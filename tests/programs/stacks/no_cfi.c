/* Assembly without CFI, in a file or, with GENERATED, copied to anonymous memory. */
#include <string.h>
#include <sys/mman.h>

#include "spin.h"

#define ROUNDS 300000000L
#define LOOP "1: dec %rdi\njnz 1b\n"
#define FUNCTION(name, body)                                                                       \
    __asm__(".text\n.globl " #name ", " #name "_end\n.type " #name ",@function\n" #name            \
            ":\n" body #name "_end:\n.size " #name ",.-" #name);                                   \
    void name(long rounds);                                                                        \
    extern const char name##_end[]

FUNCTION(framed, "push %rbp\nmov %rsp,%rbp\nsub $32,%rsp\n" LOOP "leave\nret\n");
FUNCTION(frameless, LOOP "ret\n");
/* The frame pointer is still its caller's, and the return address is not on top. */
FUNCTION(half_framed, "push %rbx\nsub $16,%rsp\n" LOOP "add $16,%rsp\npop %rbx\nret\n");
/* Only the running code knows the size of its frame. */
FUNCTION(opaque, "mov %edi,%edx\nand $0xff0,%edx\nsub %rdx,%rsp\n" LOOP "add %rdx,%rsp\nret\n");
/* As x264 and dav1d do: the old stack pointer is saved in the realigned frame. */
FUNCTION(realigned, "push %rbp\nmov %rsp,%rax\nand $-64,%rsp\nsub $128,%rsp\nmov %rax,120(%rsp)\n"
                    "xor %eax,%eax\nxor %ebp,%ebp\ncall 2f\nmov 120(%rsp),%rsp\npop %rbp\nret\n"
                    "2:\n" LOOP "ret\n");
/* As qhasm does for libsodium: the frame's size depends on the stack pointer's low bits. */
FUNCTION(padded, "mov %rsp,%r11\nand $31,%r11\nadd $64,%r11\nsub %r11,%rsp\nmov %r11,(%rsp)\n" LOOP
                 "add (%rsp),%rsp\nret\n");
/* As OpenSSL's SHA-512 does: the CFI names a slot in the red zone, of which the frame has a copy.
 */
FUNCTION(in_red_zone, ".cfi_startproc\nmov %rsp,%rax\n.cfi_def_cfa_register %rax\nsub $256,%rsp\n"
                      "and $-128,%rsp\nmov %rax,152(%rsp)\nmov %rax,-8(%rsp)\n"
                      ".cfi_escape 0x0f,5,0x77,0x78,0x06,0x23,8\nxor %eax,%eax\n" LOOP
                      "mov 152(%rsp),%rsp\n.cfi_def_cfa %rsp,8\nret\n.cfi_endproc\n");
/* The frame pointer leads to a record that points at itself. */
FUNCTION(circular, "mov %edi,%edx\nand $0xff0,%edx\npush %rbp\nsub %rdx,%rsp\n"
                   "lea 1f+1(%rip),%rax\npush %rax\nlea -8(%rsp),%rbp\npush %rbp\nadd %rdx,%rbp\n"
                   "sub %rdx,%rbp\n" LOOP "lea 16(%rsp,%rdx),%rsp\npop %rbp\nret\n");

#ifndef CALLEE
#define CALLEE framed
#endif
#define JOIN(name, suffix) name##suffix
#define END_OF(name) JOIN(name, _end)

KEEP void middle(void)
{
#ifdef GENERATED
    void *code =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, (const void *)CALLEE, END_OF(CALLEE) - (const char *)CALLEE);
    ((void (*)(long))code)(ROUNDS);
#else
    CALLEE(ROUNDS);
#endif
    BARRIER();
}

KEEP void outer(void)
{
    middle();
    BARRIER();
}
