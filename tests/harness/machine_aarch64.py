SYS_BPF = 280
SYSTEM_CALL_FRAME = "el0_svc_[k]"
# The C library's function in which epoll_wait blocks.
EPOLL_WAIT = "epoll_pwait"
# Compiler flags for checked branches and signed return addresses.
PROTECTED = ("-mbranch-protection=pac-ret+leaf+b-key+bti",)
# Whether a wait that a late tick has ended is made again.
RESTARTS_MASKED_WAITS = False

ELF_32_MACHINE = 40
PAUSE_32_BIT = bytes.fromhex("1d70a0e3 000000ef")  # mov r7, #SYS_pause; svc #0
