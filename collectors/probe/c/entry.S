// Where the kernel starts the library when it is run as a program.
	.text
	.globl	entry
	.hidden	entry
	.type	entry, %function
entry:
#if defined(__x86_64__)
	xor	%ebp, %ebp
	mov	%rsp, %rdi
	call	run
#elif defined(__aarch64__)
	mov	x29, #0
	mov	x0, sp
	bl	run
#endif
	.size	entry, . - entry
