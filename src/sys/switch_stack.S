// long hkc_call_on_stack(long (*work)(const void*), const void* context, char* top)
.text
.globl hkc_call_on_stack
.hidden hkc_call_on_stack
.type hkc_call_on_stack, @function
hkc_call_on_stack:
  .cfi_startproc
  push %rbp
  .cfi_def_cfa_offset 16
  .cfi_offset %rbp, -16
  mov %rsp, %rbp
  .cfi_def_cfa_register %rbp
  mov %rdx, %rsp
  mov %rdi, %rax
  mov %rsi, %rdi
  call *%rax
  leave
  .cfi_def_cfa %rsp, 8
  ret
  .cfi_endproc

.section .note.GNU-stack, "", @progbits
