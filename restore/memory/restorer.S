// The restorer: what runs while the process has neither hkc-restart's memory nor the app's. It is copied out of
// the way of both, uses no stack and no library, and makes a list of system calls (script.h).
//
// [[noreturn]] void restorer(const Step* steps, const Finish* finish)
#include <sys/syscall.h>

.section .rodata
.globl hkc_restorer_start, hkc_restorer_end
.hidden hkc_restorer_start, hkc_restorer_end

hkc_restorer_start:
  mov %rdi, %rbx
  mov %rsi, %rbp
  mov 16(%rbp), %rsp    // Finish::stack
  jmp 2f
1:
  add $72, %rbx         // sizeof(Step)
2:
  mov (%rbx), %rax
  test %rax, %rax
  js 4f
  mov 8(%rbx), %rdi
  mov 16(%rbx), %rsi
  mov 24(%rbx), %rdx
  mov 32(%rbx), %r10
  mov 40(%rbx), %r8
  mov 48(%rbx), %r9
  syscall
  cmp $-4095, %rax
  jb 1b
  mov 64(%rbx), %rdx    // Step::complaint_size
  test %rdx, %rdx
  jz 1b
  mov 56(%rbx), %rsi
  mov $2, %edi
  mov $SYS_write, %eax
  syscall
3:
  mov $125, %edi
  mov $SYS_exit_group, %eax
  syscall
4:
  mov 8(%rbp), %rdi     // Finish::hand_over
  call *(%rbp)          // Finish::entry
  jmp 3b
hkc_restorer_end:

.section .note.GNU-stack, "", @progbits
