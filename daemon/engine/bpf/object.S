/* The two object files of the BPF programs, embedded. */
    .section .rodata
    .globl full_object, full_object_end, plain_object, plain_object_end
    .balign 8
full_object:
    .incbin FULL_OBJECT
full_object_end:
    .balign 8
plain_object:
    .incbin PLAIN_OBJECT
plain_object_end:
