// The entry points that stand in front of libtorch's C++ functions. All go through one
// body, which knows nothing of their types: it keeps the integer arguments in a struct
// frame, for C to look at before and after the real call. None takes a floating-point
// argument, or more than eight words.
//
// An exception passes through untouched. The unwinder calls the body's personality
// routine on its way, so C hears of it and needs no C++ runtime.

#define FRAME_SIZE 192

.macro hook index, symbol
	.globl	wrapper_torch_\index
	.type	wrapper_torch_\index, %function
	.symver	wrapper_torch_\index, \symbol@RANKWATCH
wrapper_torch_\index:
#if defined(__x86_64__)
	mov	$\index, %r11d
	jmp	call_torch
#elif defined(__aarch64__)
	mov	w17, \index
	b	call_torch
#endif
	.size	wrapper_torch_\index, . - wrapper_torch_\index
.endm

	.text
	.globl	first_torch_entry, last_torch_entry
	.hidden	first_torch_entry, last_torch_entry
first_torch_entry:
	.cfi_startproc
#define HOOK(index, symbol, role, call, data, peer) hook index, symbol
#include "hooks.gen.h"
	.cfi_endproc
last_torch_entry:

call_torch:
	.cfi_startproc
	.cfi_personality 0x1b, torch_unwound
#if defined(__x86_64__)
	push	%rbp
	.cfi_def_cfa_offset 16
	.cfi_offset %rbp, -16
	mov	%rsp, %rbp
	.cfi_def_cfa_register %rbp
	// Two arguments on the stack, then the frame.
	sub	$FRAME_SIZE + 16, %rsp
	mov	16(%rbp), %rax
	mov	%rax, (%rsp)
	mov	24(%rbp), %rax
	mov	%rax, 8(%rsp)
	mov	%rdi, 16(%rsp)
	mov	%rsi, 24(%rsp)
	mov	%rdx, 32(%rsp)
	mov	%rcx, 40(%rsp)
	mov	%r8, 48(%rsp)
	mov	%r9, 56(%rsp)
	lea	16(%rsp), %rdi
	mov	%r11d, %esi
	call	torch_enter
	mov	16(%rsp), %rdi
	mov	24(%rsp), %rsi
	mov	32(%rsp), %rdx
	mov	40(%rsp), %rcx
	mov	48(%rsp), %r8
	mov	56(%rsp), %r9
	call	*%rax
	lea	16(%rsp), %rdi
	mov	%rax, %rsi
	call	torch_return
	leave
	.cfi_def_cfa %rsp, 8
	ret
#elif defined(__aarch64__)
	stp	x29, x30, [sp, -FRAME_SIZE - 16]!
	.cfi_def_cfa_offset FRAME_SIZE + 16
	.cfi_offset x29, -FRAME_SIZE - 16
	.cfi_offset x30, -FRAME_SIZE - 8
	mov	x29, sp
	stp	x0, x1, [sp, 16]
	stp	x2, x3, [sp, 32]
	stp	x4, x5, [sp, 48]
	stp	x6, x7, [sp, 64]
	str	x8, [sp, 80]
	add	x0, sp, 16
	mov	w1, w17
	bl	torch_enter
	mov	x16, x0
	ldp	x0, x1, [sp, 16]
	ldp	x2, x3, [sp, 32]
	ldp	x4, x5, [sp, 48]
	ldp	x6, x7, [sp, 64]
	ldr	x8, [sp, 80]
	blr	x16
	mov	x1, x0
	add	x0, sp, 16
	bl	torch_return
	ldp	x29, x30, [sp], FRAME_SIZE + 16
	.cfi_restore x29
	.cfi_restore x30
	.cfi_def_cfa_offset 0
	ret
#endif
	.cfi_endproc
