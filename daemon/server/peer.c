#include "daemon/server/peer.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <poll.h>
#include <stdio.h>
#include <sys/stat.h>

#include "common/base/cleanup.h"
#include "common/base/same_file.h"
#include "daemon/target/procfs.h"

#ifndef SO_PEERPIDFD
#define SO_PEERPIDFD 77 /* Linux 6.5 */
#endif

static bool is_in_group(int fd, const struct credentials *who, gid_t group)
{
    socklen_t bytes = 0;
    getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, NULL, &bytes); /* fails, and gives the size */
    AUTO_FREE gid_t *groups = malloc(bytes + 1);
    if (!groups || getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, groups, &bytes) < 0)
        bytes = 0;
    for (size_t i = 0; i < bytes / sizeof *groups; i++)
        if (groups[i] == group)
            return true;
    return who->gid == group;
}

/* Whether the peer's pid may have passed to another process. Older kernels cannot tell. */
static bool has_exited(int fd)
{
    AUTO_CLOSE int pidfd = -1;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERPIDFD, &pidfd, &(socklen_t){sizeof pidfd}) < 0)
        return errno != ENOPROTOOPT;
    return poll(&(struct pollfd){pidfd, POLLIN}, 1, 0) != 0;
}

/* 1, 0, or a negative errno where the daemon may not look. */
static int shares_namespace(int dir, const char *link)
{
    char own_path[32];
    struct stat own, other;
    snprintf(own_path, sizeof own_path, "/proc/self/%s", link);
    if (stat(own_path, &own) < 0)
        return errno == ENOENT; /* the kernel has only one */
    if (fstatat(dir, link, &other, 0) < 0)
        return -errno;
    return is_same_file(&own, &other);
}

static int refuse_namespace(struct error *error)
{
    return error_set(error, -EPERM,
                     "this client is in another PID or user namespace than the daemon, where pids "
                     "and rights differ; run it beside the daemon (nsenter, or your container's "
                     "exec), or start a daemon of its own");
}

static int check_process(int fd, struct credentials *who, struct error *error)
{
    if (!who->pid)
        return refuse_namespace(error);
    AUTO_CLOSE int dir = procfs_open(who->pid);
    struct procfs_status status;
    struct procfs_stat stat;
    if (dir < 0 || procfs_status(dir, &status) < 0 || procfs_stat(dir, &stat) < 0 ||
        status.uids[1] != who->uid || has_exited(fd))
        return error_set(error, -EPERM,
                         "the daemon cannot see the process that connected: it has exited, changed "
                         "its user, or is hidden in /proc");
    who->start_ns = stat.start_ns;

    /* An unprivileged daemon may not look at root's namespaces, but does see its inner pid. */
    int least = access_is_admin(who) ? -EACCES : 1;
    int pid = shares_namespace(dir, "ns/pid"), user = shares_namespace(dir, "ns/user");
    if ((pid != 1 && pid != least) || (user != 1 && user != least) ||
        (status.inner_pid && status.inner_pid != who->pid))
        return refuse_namespace(error);
    if (who->uid == 0 && geteuid() == 0 && !(status.permitted >> CAP_SYS_PTRACE & 1) &&
        access_has_capability(CAP_SYS_PTRACE))
        return error_set(error, -EPERM,
                         "this client is root without CAP_SYS_PTRACE, which the daemon has and "
                         "will not lend; grant it, or start a daemon on another --socket");
    return 0;
}

int peer_admit(int fd, const struct audience *audience, struct credentials *who,
               struct error *error)
{
    struct ucred peer;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) < 0)
        return error_system(error, -errno, "the daemon cannot tell who is connecting");
    *who = (struct credentials){peer.pid, peer.uid, peer.gid};
    if (!access_is_admin(who) && !audience->everyone &&
        !(audience->has_group && is_in_group(fd, who, audience->group)))
        return error_set(error, -EACCES,
                         "permission denied: this daemon is not open to user %u; use a socket of "
                         "your own, or have root run `profd serve --allow-group GROUP`",
                         who->uid);
    return check_process(fd, who, error);
}
