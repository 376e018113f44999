#pragma once

/* The subroutine is called with sp misaligned, and counts in the fp that its caller has saved. */
__asm__(".text\n"
        ".p2align 5\n"
        ".type subroutine, @function\n"
        "subroutine:\n"
        "  mov %rdi, %rbp\n"
        "1:dec %rbp\n"
        "  jnz 1b\n"
        "  ret\n"
        ".size subroutine, . - subroutine\n"
        ".p2align 5\n"
        ".type kernel, @function\n"
        "kernel:\n"
        "  push %rbx\n"
        "  push %rbp\n"
        "  sub $0x100, %rsp\n"
        "  call subroutine\n"
        "  add $0x100, %rsp\n"
        "  pop %rbp\n"
        "  pop %rbx\n"
        "  ret\n"
        ".size kernel, . - kernel\n");
