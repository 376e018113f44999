/* The agent's code, embedded, and its ELF file, which has its names and unwind data. */
    .section .rodata
    .globl agent_image, agent_image_end, agent_file, agent_file_end
    .balign 16
agent_image:
    .incbin AGENT_IMAGE
agent_image_end:
    .balign 16
agent_file:
    .incbin AGENT_FILE
agent_file_end:
