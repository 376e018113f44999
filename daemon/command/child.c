#include "daemon/command/child.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "common/base/cleanup.h"

enum {
    TRAP_PAUSE_US = 1000,
    SIGNAL_STATUS_BASE = 128
};

/* The command runs even if profd dies before it opens the gate. */
static _Noreturn void become_command(char **command, int gate, const sigset_t *mask)
{
    char go;
    (void)!read(gate, &go, sizeof go);
    sigprocmask(SIG_SETMASK, mask, NULL);
    execvp(command[0], command);
    int failure = errno;
    send(gate, &failure, sizeof failure, MSG_NOSIGNAL);
    _exit(failure == ENOENT ? CHILD_NOT_FOUND : CHILD_CANNOT_EXECUTE);
}

int child_fork(struct child *child, char **command, struct error *error)
{
    sigset_t all, original;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &original);
    sigdelset(&all, SIGCHLD); /* the profiler's */
    int pair[2];
    AUTO_CLOSE int signals = signalfd(-1, &all, SFD_CLOEXEC | SFD_NONBLOCK);
    if (signals < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return error_system(error, -errno, "cannot run %s", command[0]);
    AUTO_CLOSE int ours = pair[0], theirs = pair[1];
    pid_t pid = fork();
    if (pid == 0) {
        close(ours);
        become_command(command, theirs, &original);
    }
    if (pid < 0)
        return error_system(error, -errno, "cannot run %s", command[0]);
    cleanup_close(&theirs);
    *child = (struct child){.pid = pid,
                            .name = command[0],
                            .gate = take_fd(&ours),
                            .signals = take_fd(&signals),
                            .forwarding = PTHREAD_MUTEX_INITIALIZER};
    witness_start(&child->witness, pid);
    return 0;
}

static bool is_stop_signal(int signal)
{
    return signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU;
}

static void forward(struct child *child, const struct signalfd_siginfo *info)
{
    int signal = (int)info->ssi_signo;
    pid_t sender = (pid_t)info->ssi_pid;
    if (sender == child->witness.pid)
        return;
    bool has_it = witness_saw(&child->witness, signal) && getpgid(child->pid) == getpgrp();
    /* A SIGCONT makes the witness forget a stop signal, which we may then have sent in error. */
    if (signal == SIGCONT && child->forwarded_stop)
        has_it = child->forwarded_stop = false;
    if (has_it || sender == child->pid || sender == getpid())
        return;
    child->forwarded_stop |= is_stop_signal(signal);
    if (info->ssi_code == SI_QUEUE)
        sigqueue(child->pid, signal, (union sigval){.sival_ptr = (void *)info->ssi_ptr});
    else
        kill(child->pid, signal);
}

/* With `forwarding` held. */
static void forward_pending(struct child *child)
{
    for (struct signalfd_siginfo info; read(child->signals, &info, sizeof info) == sizeof info;)
        forward(child, &info);
}

static void *run_forwarder(void *argument)
{
    struct child *child = argument;
    for (;;) {
        poll(&(struct pollfd){child->signals, POLLIN}, 1, -1);
        pthread_mutex_lock(&child->forwarding);
        bool wanted = child->has_forwarder;
        if (wanted)
            forward_pending(child);
        pthread_mutex_unlock(&child->forwarding);
        if (!wanted)
            return NULL;
    }
}

/* All that profd opens itself is closed on exec, and nothing that it inherited can be. */
static void drop_inherited_descriptors(void)
{
    AUTO_CLOSE int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    DIR *descriptors = opendir("/proc/self/fd");
    if (!descriptors)
        return;
    for (const struct dirent *entry; (entry = readdir(descriptors));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        if (entry->d_name[0] == '.' || fd == STDERR_FILENO || fcntl(fd, F_GETFD) != 0)
            continue;
        if (fd < STDERR_FILENO)
            dup3(null, fd, O_CLOEXEC);
        else
            close(fd);
    }
    closedir(descriptors);
}

int child_exec(struct child *child, struct error *error)
{
    drop_inherited_descriptors();
    pthread_mutex_lock(&child->forwarding);
    child->has_forwarder = pthread_create(&child->forwarder, NULL, run_forwarder, child) == 0;
    pthread_mutex_unlock(&child->forwarding);
    int failure = 0;
    send(child->gate, "", 1, MSG_NOSIGNAL);
    entry_gate_close(&child->entry);
    ssize_t got = read(child->gate, &failure, sizeof failure);
    cleanup_close(&child->gate);
    return got > 0 ? error_system(error, -failure, "cannot run %s", child->name) : 0;
}

/* Lets the default action of a signal befall this process. */
static void suffer(int number)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    signal(number, SIG_DFL);
    raise(number);
    pthread_sigmask(SIG_UNBLOCK, &set, NULL);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
}

/* The SIGCONT that ends this has reached the command by the time it returns. */
static void mirror_stop(struct child *child, int signal)
{
    pthread_mutex_lock(&child->forwarding);
    forward_pending(child);
    witness_watch(&child->witness);
    suffer(signal);
    sigset_t pending;
    sigpending(&pending);
    if (!sigismember(&pending, SIGCONT)) /* an orphaned group ignores the terminal's signals */
        suffer(SIGSTOP);
    forward_pending(child);
    witness_saw(&child->witness, SIGCHLD); /* any question ends the watch */
    pthread_mutex_unlock(&child->forwarding);
}

void child_wait(struct child *child)
{
    for (siginfo_t info;
         TEMP_FAILURE_RETRY(waitid(P_PID, child->pid, &info, WEXITED | WSTOPPED | WNOWAIT)) == 0;) {
        if (info.si_code == CLD_TRAPPED)
            usleep(TRAP_PAUSE_US); /* the profiler has stopped it, and will let it go */
        else if (info.si_code == CLD_STOPPED)
            mirror_stop(child, info.si_status);
        else
            break;
    }
}

int child_reap(struct child *child)
{
    pthread_mutex_lock(&child->forwarding);
    bool had_forwarder = child->has_forwarder;
    child->has_forwarder = false;
    pthread_mutex_unlock(&child->forwarding);
    if (had_forwarder && pthread_kill(child->forwarder, SIGURG) == 0)
        pthread_join(child->forwarder, NULL);
    witness_stop(&child->witness);
    cleanup_close(&child->signals);
    int status = 0;
    TEMP_FAILURE_RETRY(waitpid(child->pid, &status, 0));
    return status;
}

int child_mirror_end(int status)
{
    if (!WIFSIGNALED(status))
        return WEXITSTATUS(status);
    prctl(PR_SET_DUMPABLE, 0); /* a core of profd could replace the command's */
    suffer(WTERMSIG(status));
    return SIGNAL_STATUS_BASE + WTERMSIG(status); /* no signal kills the init of a namespace */
}
