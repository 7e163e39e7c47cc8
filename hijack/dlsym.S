// dlsym. RTLD_DEFAULT and RTLD_NEXT are relative to the caller, whom the real dlsym knows by its return address,
// so every look-up that can't be the driver's or a compiler's reaches it by a jump, with the stack untouched.
        .text
        .globl  dlsym
        .type   dlsym, @function
dlsym:
        .cfi_startproc
        endbr64
        cmpq    $-1, %rdi               // RTLD_NEXT
        je      1f
        movq    %rsi, %rax
        cmpb    $'_', (%rax)            // __nvJitLinkCreate_13_0
        jne     2f
        cmpb    $'_', 1(%rax)
        jne     1f
        addq    $2, %rax
2:      cmpb    $'n', (%rax)
        jne     3f
        cmpb    $'v', 1(%rax)
        jne     1f
        pushq   %rdi
        .cfi_adjust_cfa_offset 8
        pushq   %rsi
        .cfi_adjust_cfa_offset 8
        subq    $8, %rsp
        .cfi_adjust_cfa_offset 8
        call    hkc_dlsym_of_compiler
        addq    $8, %rsp
        .cfi_adjust_cfa_offset -8
        popq    %rsi
        .cfi_adjust_cfa_offset -8
        popq    %rdi
        .cfi_adjust_cfa_offset -8
        testq   %rax, %rax
        jz      1f
        ret
3:      testq   %rdi, %rdi              // RTLD_DEFAULT
        jz      1f
        cmpb    $'c', (%rsi)
        jne     1f
        cmpb    $'u', 1(%rsi)
        jne     1f
        movzbl  2(%rsi), %eax           // cuInit, but not cudaMalloc or cublasSgemm.
        subl    $'A', %eax
        cmpl    $25, %eax
        jbe     hkc_dlsym_in_handle
1:      pushq   %rdi
        .cfi_adjust_cfa_offset 8
        pushq   %rsi
        .cfi_adjust_cfa_offset 8
        subq    $8, %rsp
        .cfi_adjust_cfa_offset 8
        call    hkc_real_dlsym
        addq    $8, %rsp
        .cfi_adjust_cfa_offset -8
        popq    %rsi
        .cfi_adjust_cfa_offset -8
        popq    %rdi
        .cfi_adjust_cfa_offset -8
        jmp     *%rax
        .cfi_endproc
        .size   dlsym, . - dlsym

        .section .note.GNU-stack, "", @progbits
