// Fortran's entry points. The bindings go on to call the C functions, which are
// wrapped; these only note the user's call site for that wrapper, and jump to the
// binding with the arguments untouched.
//
// Each has a record: the binding's address, once it is known, then its name.

.macro fortran names:vararg
.irp name, \names
	.data
	.balign	8
record_\name:
	.quad	0
	.asciz	"\name"

	.text
	.globl	wrapper_\name
	.type	wrapper_\name, %function
	.symver	wrapper_\name, \name@RANKWATCH
wrapper_\name:
#if defined(__x86_64__)
	lea	record_\name(%rip), %r11
	jmp	enter_fortran
#elif defined(__aarch64__)
	adrp	x17, record_\name
	add	x17, x17, :lo12:record_\name
	b	enter_fortran
#endif
	.size	wrapper_\name, . - wrapper_\name
.endr
.endm

	.text
	.cfi_startproc
#include "fortran.gen.h"

// No wrapped call takes a floating-point argument, so only the integer registers
// are kept while the binding is looked up.
	.text
enter_fortran:
#if defined(__x86_64__)
	mov	local@gottpoff(%rip), %r10
	mov	(%rsp), %rax
	mov	%rax, %fs:(%r10)
	mov	(%r11), %rax
	test	%rax, %rax
	jz	1f
	jmp	*%rax
1:	.irp	register, rdi, rsi, rdx, rcx, r8, r9, r11
	push	%\register
	.cfi_adjust_cfa_offset 8
	.endr
	mov	%r11, %rdi
	lea	8(%r11), %rsi
	call	resolve
	.irp	register, r11, r9, r8, rcx, rdx, rsi, rdi
	pop	%\register
	.cfi_adjust_cfa_offset -8
	.endr
	jmp	*%rax
#elif defined(__aarch64__)
	mrs	x9, tpidr_el0
	adrp	x10, :gottprel:local
	ldr	x10, [x10, :gottprel_lo12:local]
	str	x30, [x9, x10]
	ldr	x16, [x17]
	cbz	x16, 1f
	br	x16
1:	stp	x29, x30, [sp, -80]!
	.cfi_def_cfa_offset 80
	.cfi_offset x30, -72
	stp	x0, x1, [sp, 16]
	stp	x2, x3, [sp, 32]
	stp	x4, x5, [sp, 48]
	stp	x6, x7, [sp, 64]
	mov	x0, x17
	add	x1, x17, 8
	bl	resolve
	mov	x16, x0
	ldp	x0, x1, [sp, 16]
	ldp	x2, x3, [sp, 32]
	ldp	x4, x5, [sp, 48]
	ldp	x6, x7, [sp, 64]
	ldp	x29, x30, [sp], 80
	.cfi_restore x30
	.cfi_def_cfa_offset 0
	br	x16
#endif
	.cfi_endproc
