SYS_BPF = 321
SYSTEM_CALL_FRAME = "do_syscall_64_[k]"
# The C library's function in which epoll_wait blocks.
EPOLL_WAIT = "epoll_wait"
# Compiler flags for checked branches and returns.
PROTECTED = ("-fcf-protection=full", "-Wl,-z,ibtplt")
# Whether a wait that a late tick has ended is made again.
RESTARTS_MASKED_WAITS = True

ELF_32_MACHINE = 3
PAUSE_32_BIT = bytes.fromhex("b81d000000 cd80")  # mov $SYS_pause, %eax; int $0x80
