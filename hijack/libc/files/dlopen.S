// dlopen. The search path and $ORIGIN are the caller's, whom the real dlopen knows by its return address, so it
// is reached by a jump. lookups.cpp has the rest.
        .text
        .globl  dlopen
        .type   dlopen, @function
dlopen:
        .cfi_startproc
        endbr64
        pushq   %rsi
        .cfi_adjust_cfa_offset 8
        movq    8(%rsp), %rsi
        call    hkc_plan_dlopen
        popq    %rsi
        .cfi_adjust_cfa_offset -8
        movq    %rax, %rdi
        jmp     *%rdx
        .cfi_endproc
        .size   dlopen, . - dlopen

        .section .note.GNU-stack, "", @progbits
