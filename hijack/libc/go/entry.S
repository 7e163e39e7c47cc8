// Stands in for Go's Syscall6, by Go's own convention: the number in rax, and the arguments in rbx, rcx, rdi, rsi,
// r8 and r9. The results go in rax and rbx, and an error number in rcx. rbp, r14 and the zero in xmm15 must stay.
//
// A goroutine's stack may have only a few bytes left, so nothing is put there. The arguments go in the thread's
// GoThread (runtime.cpp), and the handler runs on a spare stack that the thread keeps.
#include <sys/syscall.h>

#define HKC_SYSTEM_CALLS 512  // As kSystemCalls in hook.h.
#define STACK_BYTES (256 << 10)
#define STACK_TOP 56

.section .rodata
.globl hkc_go_stack_bytes
.hidden hkc_go_stack_bytes
.balign 8
hkc_go_stack_bytes:
  .quad STACK_BYTES

.text
.globl hkc_go_system_call
.hidden hkc_go_system_call
.type hkc_go_system_call, @function
hkc_go_system_call:
  mov %rsi, %r10
  mov %rdi, %rdx
  mov %rcx, %rsi
  mov %rbx, %rdi
  cmp $HKC_SYSTEM_CALLS, %rax
  jae .Lplain
  lea hkc_system_call_hooks(%rip), %rcx
  cmpq $0, (%rcx,%rax,8)
  jne .Lhooked
.Lplain:
  syscall
.Lresult:
  mov %rdx, %rbx
  xor %ecx, %ecx
  cmp $-4095, %rax
  jae 1f
  ret
1:
  sub %rax, %rcx
  mov $-1, %rax
  xor %ebx, %ebx
  ret

.Lhooked:
  mov hkc_go_thread@gottpoff(%rip), %r12
  mov %rax, %fs:0(%r12)
  mov %rdi, %fs:8(%r12)
  mov %rsi, %fs:16(%r12)
  mov %rdx, %fs:24(%r12)
  mov %r10, %fs:32(%r12)
  mov %r8, %fs:40(%r12)
  mov %r9, %fs:48(%r12)
  mov %rdx, %r13
  cmpq $0, %fs:STACK_TOP(%r12)
  jne 2f
  mov $SYS_mmap, %eax
  xor %edi, %edi
  mov $STACK_BYTES, %esi
  mov $3, %edx      // PROT_READ | PROT_WRITE
  mov $0x22, %r10d  // MAP_PRIVATE | MAP_ANONYMOUS
  mov $-1, %r8
  xor %r9d, %r9d
  syscall
  cmp $-4095, %rax
  jae .Lresult      // The call fails for want of memory.
  add $STACK_BYTES, %rax
  mov %rax, %fs:STACK_TOP(%r12)
2:
  mov %rsp, %rbx
  mov %fs:STACK_TOP(%r12), %rsp
  call hkc_handle_go_system_call
  mov %rbx, %rsp
  mov %r13, %rdx
  pxor %xmm15, %xmm15
  jmp .Lresult

.section .note.GNU-stack, "", @progbits
