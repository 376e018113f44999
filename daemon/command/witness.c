#include "daemon/command/witness.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "common/base/cleanup.h"
#include "daemon/target/procfs.h"

#define NAME "signal-witness"

enum {
    WATCH = -1, /* any other message is a signal's number */
    WATCH_INTERVAL_MS = 100,
    ANSWER_PATIENCE_MS = 100,
};

static bool is_readable(int fd, int timeout_ms)
{
    return poll(&(struct pollfd){fd, POLLIN}, 1, timeout_ms) != 0;
}

static void watch(int channel, pid_t command)
{
    AUTO_CLOSE int dir = procfs_open(command);
    struct procfs_stat stat;
    for (pid_t parent = getppid(); !is_readable(channel, WATCH_INTERVAL_MS);)
        if (procfs_stat(dir, &stat) < 0 || stat.state != 'T')
            kill(parent, SIGCONT);
}

static void serve(int channel, pid_t command)
{
    for (int message; read(channel, &message, sizeof message) == sizeof message;) {
        if (message == WATCH) {
            watch(channel, command);
            continue;
        }
        sigset_t set;
        sigemptyset(&set);
        sigaddset(&set, message);
        bool seen = sigtimedwait(&set, NULL, &(struct timespec){0}) > 0;
        send(channel, &seen, sizeof seen, MSG_NOSIGNAL);
    }
}

/* A signal for all that is called profd, as from pkill, would look like one for the group. */
static void take_own_name(void)
{
    AUTO(procfs_text_deinit) struct procfs_text command_line = {0};
    prctl(PR_SET_NAME, NAME);
    if (procfs_read(AT_FDCWD, "/proc/self/cmdline", &command_line) == 0 && command_line.count) {
        memset(program_invocation_name, 0, command_line.count);
        snprintf(program_invocation_name, command_line.count, "%s", NAME);
    }
}

void witness_start(struct witness *witness, pid_t command)
{
    int pair[2];
    *witness = (struct witness){.pid = -1, .channel = -1};
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return;
    *witness = (struct witness){fork(), pair[0]};
    if (witness->pid == 0) {
        take_own_name();
        dup2(pair[1], STDIN_FILENO);
        closefrom(STDIN_FILENO + 1);
        serve(STDIN_FILENO, command);
        _exit(0);
    }
    close(pair[1]);
}

void witness_stop(struct witness *witness)
{
    cleanup_close(&witness->channel);
    if (witness->pid > 0 && kill(witness->pid, SIGKILL) == 0)
        waitpid(witness->pid, NULL, 0);
    witness->pid = -1;
}

static bool tell(const struct witness *witness, int message)
{
    return witness->pid > 0 && send(witness->channel, &message, sizeof message, MSG_NOSIGNAL) > 0;
}

/* Linux signals a group's newest members first, so the witness has a signal before profd has. */
bool witness_saw(const struct witness *witness, int signal)
{
    bool seen = false, revived = false;
    if (!tell(witness, signal))
        return false;
    while (!is_readable(witness->channel, ANSWER_PATIENCE_MS)) {
        /* The group had SIGSTOP, and then profd alone was continued. */
        siginfo_t info = {0};
        if (waitid(P_PID, witness->pid, &info, WSTOPPED | WNOHANG) == 0 && info.si_pid)
            revived = kill(witness->pid, SIGCONT) == 0;
    }
    return read(witness->channel, &seen, sizeof seen) > 0 && seen &&
           !(revived && signal == SIGCONT);
}

void witness_watch(const struct witness *witness)
{
    tell(witness, WATCH);
}
