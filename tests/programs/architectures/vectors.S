/* main keeps three SVE vectors on the stack and has no frame pointer, so its CFA depends on VG. With
 * an argument, it first changes the vectors' length. */
	.arch armv8-a+sve
	.text
	.type leaf, %function
leaf:	.cfi_startproc
	mov x0, #0x1000000
1:	subs x0, x0, #1
	b.ne 1b
	ret
	.cfi_endproc
	.size leaf, .-leaf

	.globl main
	.type main, %function
main:	.cfi_startproc
	str x30, [sp, #-16]!
	.cfi_def_cfa_offset 16
	.cfi_offset x30, -16
	cmp w0, #1
	b.eq 1f
	mov x0, #50 /* PR_SVE_SET_VL */
	mov x1, #32
	bl prctl
1:	addvl sp, sp, #-3
	/* CFA = sp + 16 + 24 * VG */
	.cfi_escape 0x0f, 8, 0x8f, 16, 0x92, 46, 0, 0x48, 0x1e, 0x22
	bl leaf
	addvl sp, sp, #3
	.cfi_def_cfa sp, 16
	ldr x30, [sp], #16
	.cfi_def_cfa_offset 0
	.cfi_restore x30
	mov w0, #0
	ret
	.cfi_endproc
	.size main, .-main
	.section .note.GNU-stack, "", %progbits
