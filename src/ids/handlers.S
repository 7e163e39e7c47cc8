// See handlers.h.
.text
.globl hkc_call_handler, hkc_handler_returns
.hidden hkc_call_handler, hkc_handler_returns
.type hkc_call_handler, @function
hkc_call_handler:
  .cfi_startproc
  sub $8, %rsp
  .cfi_adjust_cfa_offset 8
  call *%rcx
hkc_handler_returns:
  add $8, %rsp
  .cfi_adjust_cfa_offset -8
  ret
  .cfi_endproc

.section .note.GNU-stack, "", @progbits
