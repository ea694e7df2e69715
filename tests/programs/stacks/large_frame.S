/* Never run: test_recovery.py makes up samples of this code. Each label `in_NAME` is a return
 * address in NAME. The frame of `buffered` has 128 KB, and each of the others 16 bytes. */
.macro begin name, size
    .type \name, @function
\name:
    .cfi_startproc
    sub $\size - 8, %rsp
    .cfi_def_cfa_offset \size
.endm

.macro finish name, size
    add $\size - 8, %rsp
    .cfi_def_cfa_offset 8
    ret
    .cfi_endproc
    .size \name, . - \name
.endm

.macro caller name, callee
    begin \name, 16
    call \callee
in_\name:
    finish \name, 16
.endm

    .text
    begin root, 16
    .cfi_undefined rip
    call *%rax
in_root:
    finish root, 16

    begin leaf, 8
    finish leaf, 8

    .globl exported
    .type exported, @function
exported:
    .cfi_startproc
    jmp buffered
    .cfi_endproc
    .size exported, . - exported

    begin buffered, 0x20000
    call leaf
in_buffered:
    call leaf
later_in_buffered:
    finish buffered, 0x20000

    caller left, buffered
    caller right, buffered
    caller by_pointer, *%rax
    caller by_tail_call, exported@PLT
    caller other, leaf
    caller printing, puts@PLT

    .section .note.GNU-stack, "", @progbits
