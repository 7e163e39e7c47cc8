// syscall(2). libstdc++'s futures and Rust's locks wait on futexes through it, with absolute monotonic times.
// Calls that concern files, children or ids go to the same handlers as their functions (hook.h).
// In assembly, because callers count on it having no frame: clone returns here on another stack.
#include <sys/syscall.h>

#define HKC_SYSTEM_CALLS 512  // As kSystemCalls in hook.h.
#define HKC_CLONE3 435

.text
.globl syscall
.type syscall, @function
syscall:
  .cfi_startproc
  cmp $SYS_futex, %edi
  jne 2f
  test %r8, %r8  // With no timeout, FUTEX_WAIT and FUTEX_WAKE need nothing, and leave all registers as glibc does.
  jnz hkc_futex
  test $0x7e, %dl
  jnz hkc_futex
2:
  mov %edi, %eax
  cmp $HKC_SYSTEM_CALLS, %eax
  jae 1f
  lea hkc_system_call_hooks(%rip), %r10
  cmpq $0, (%r10,%rax,8)
  jne hkc_hooked_system_call
1:
  mov %rdi, %rax
  mov %rsi, %rdi
  mov %rdx, %rsi
  mov %rcx, %rdx
  mov %r8, %r10
  mov %r9, %r8
  mov 8(%rsp), %r9
  lea -SYS_clone(%rax), %ecx
  cmp $(SYS_vfork - SYS_clone), %ecx  // fork lies between them.
  jbe hkc_start_child
  cmp $HKC_CLONE3, %eax
  je hkc_start_child
  syscall
  mov %rax, %rdi
  cmp $-4095, %rax
  jae hkc_syscall_failed
  ret
  .cfi_endproc

.globl vfork
.type vfork, @function
vfork:
  jmp hkc_vfork

.section .note.GNU-stack, "", @progbits
