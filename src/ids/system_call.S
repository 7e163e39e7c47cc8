// See system_call.h.
#include <sys/syscall.h>

.macro function name
  .globl \name
  .hidden \name
  .type \name, @function
\name:
.endm

.text

function hkc_call_under
  .cfi_startproc
  push %rbx
  .cfi_adjust_cfa_offset 8
  .cfi_offset %rbx, -16
  mov %rdi, %rbx
  mov %rsi, %rax
  mov 0(%rdx), %rdi
  mov 8(%rdx), %rsi
  mov 24(%rdx), %r10
  mov 32(%rdx), %r8
  mov 40(%rdx), %r9
  mov 16(%rdx), %rdx
call_first:
  mov hkc_numbering(%rip), %rcx
  jrcxz call_last
  cmp %rcx, %rbx
  jne 2f
call_last:
  syscall
1:
  .cfi_remember_state
  pop %rbx
  .cfi_adjust_cfa_offset -8
  .cfi_restore %rbx
  ret
2:
  .cfi_restore_state
  mov $-4095, %rax
  jmp 1b
  .cfi_endproc

// clone, clone3, fork or vfork, with the registers set for the kernel. It has no frame, since the child may
// return on another stack.
function hkc_start_child
  .cfi_startproc
start_first:
  mov hkc_numbering(%rip), %r9
start_last:
  syscall
  test %rax, %rax
  jz 1f
  mov %rax, %rdi
  mov %r9, %rsi
  jmp hkc_child_started
1:
  ret
  .cfi_endproc

// The child overwrites the stack, so the return address waits in a register.
function hkc_vfork
  .cfi_startproc
  pop %rdi
  .cfi_adjust_cfa_offset -8
  .cfi_register %rip, %rdi
  mov $SYS_vfork, %eax
vfork_first:
  mov hkc_numbering(%rip), %rsi
vfork_last:
  syscall
  push %rdi
  .cfi_adjust_cfa_offset 8
  .cfi_offset %rip, -8
  mov %rax, %rdi
  jmp hkc_child_started
  .cfi_endproc

.section .data.rel.ro, "aw"
.balign 8
.globl hkc_guarded_ranges
.hidden hkc_guarded_ranges
hkc_guarded_ranges:
  .quad call_first, call_last, start_first, start_last, vfork_first, vfork_last

.section .note.GNU-stack, "", @progbits
