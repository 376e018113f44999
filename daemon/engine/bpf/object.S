/* The BPF programs' object file, embedded. */
    .section .rodata
    .globl programs_object, programs_object_end
    .balign 8
programs_object:
    .incbin PROGRAMS_OBJECT
programs_object_end:
