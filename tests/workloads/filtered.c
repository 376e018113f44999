/* Usage: filtered strict|hardened|service|late|no_futex
 * Works under seccomp. A strict filter kills on any call that this program does not make; `late`
 * installs that at the step. A hardened one is what systemd makes of MemoryDenyWriteExecute and a
 * SystemCallFilter; that of a service leaves the agent its calls. */
#include <sys/mman.h>

#include "tests/workloads/seccomp.h"

/* What poll() calls. */
#ifdef SYS_poll
#define SYS_POLL SYS_poll
#else
#define SYS_POLL SYS_ppoll
#endif

static void allow_only_own_calls(void)
{
    static const int calls[] = {SYS_read,         SYS_write,          SYS_POLL,
                                SYS_lseek,        SYS_fstat,          SYS_newfstatat,
                                SYS_brk,          SYS_getrandom,      SYS_exit_group,
                                SYS_rt_sigreturn, SYS_restart_syscall};
    install_filter(calls, sizeof calls / sizeof calls[0], SECCOMP_RET_ALLOW,
                   SECCOMP_RET_KILL_PROCESS);
}

/* Fails `call` when its third argument has all the bits of `protection`. */
static void deny_protection(int call, uint32_t protection)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 4),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[2])),
        BPF_STMT(BPF_ALU | BPF_AND | BPF_K, protection),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, protection, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    load_filter(code, sizeof code / sizeof code[0]);
}

static void harden(bool leaves_agent)
{
    static const int calls[] = {SYS_memfd_create, SYS_ptrace, SYS_setrlimit, SYS_mount};
    deny_protection(SYS_mmap, PROT_WRITE | PROT_EXEC);
    deny_protection(SYS_mprotect, PROT_EXEC);
    install_filter(calls + leaves_agent, sizeof calls / sizeof calls[0] - leaves_agent,
                   SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_ALLOW);
}

FRAME static void work(void)
{
    spin_while_undisturbed();
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    if (in_mode(argv, "strict"))
        allow_only_own_calls();
    if (in_mode(argv, "hardened") || in_mode(argv, "service"))
        harden(in_mode(argv, "service"));
    if (in_mode(argv, "no_futex"))
        install_filter((int[]){SYS_futex}, 1, SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_ALLOW);
    say("ready");
    for (work(); await_step(); work()) {
        allow_only_own_calls();
        say("filtered");
    }
    return succeed();
}
