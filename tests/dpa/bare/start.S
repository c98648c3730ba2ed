/* The entry point, and Linux's system calls as qemu-riscv64 offers them. */
    .globl _start, bare_syscall
_start:
    call bare_main

/* long bare_syscall(long a, long b, long c, long number) */
bare_syscall:
    mv a7, a3
    li a3, 0
    li a4, 0
    ecall
    ret
