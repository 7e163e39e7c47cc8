// See context.h.
#include <sys/syscall.h>

.macro function name
  .globl \name
  .hidden \name
  .type \name, @function
\name:
.endm

.text

function hkc_save_context
  lea 8(%rsp), %rax
  mov %rax, 0(%rdi)
  mov (%rsp), %rax
  mov %rax, 8(%rdi)
  mov %rbx, 16(%rdi)
  mov %rbp, 24(%rdi)
  mov %r12, 32(%rdi)
  mov %r13, 40(%rdi)
  mov %r14, 48(%rdi)
  mov %r15, 56(%rdi)
  stmxcsr 64(%rdi)
  fnstcw 68(%rdi)
  xor %eax, %eax
  ret

function hkc_spawn
  mov %rdi, %r9
  mov %rsi, %rdi
  mov (%r9), %rsi
  mov %rdx, %r8
  mov $SYS_clone, %eax
  syscall
  mov %r9, %rdi
  test %rax, %rax
  jz hkc_jump
  ret

function hkc_jump
  mov 0(%rdi), %rsp
  mov 16(%rdi), %rbx
  mov 24(%rdi), %rbp
  mov 32(%rdi), %r12
  mov 40(%rdi), %r13
  mov 48(%rdi), %r14
  mov 56(%rdi), %r15
  ldmxcsr 64(%rdi)
  fldcw 68(%rdi)
  mov $1, %eax
  jmp *8(%rdi)

// Unwinders know a signal frame by these very bytes, and look its address up one byte early.
  nop
function hkc_return_from_signal
  movq $SYS_rt_sigreturn, %rax
  syscall

.section .note.GNU-stack, "", @progbits
