// A static program. It writes an x to its standard output, and to the start of the file that its argument names.
#include <sys/syscall.h>

.text
.globl _start
_start:
  mov $1, %edi
  call write_x
  cmpq $2, (%rsp)
  jb 1f
  mov $SYS_open, %eax
  mov 16(%rsp), %rdi
  mov $0101, %esi  // O_CREAT | O_WRONLY
  mov $0644, %edx
  syscall
  mov %eax, %edi
  call write_x
1:
  mov $SYS_exit, %eax
  xor %edi, %edi
  syscall

write_x:
  mov $SYS_write, %eax
  lea letter(%rip), %rsi
  mov $1, %edx
  syscall
  ret

letter: .ascii "x"

.section .note.GNU-stack, "", @progbits
