#include "daemon/server/listener.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "common/base/cleanup.h"

#define ELSEWHERE "choose another place with --socket or PROFD_SOCKET"

static int refuse_path(const char *action, const char *path, struct error *error)
{
    int code = error_system(error, -errno, "cannot %s %s", action, path);
    return error_set(error, code, "%s; " ELSEWHERE, error->message);
}

/* Another user may have got there first, above all in /tmp. */
static int make_directory(const struct endpoint *endpoint, struct error *error)
{
    struct endpoint copy = *endpoint;
    const char *path = dirname(copy.address.sun_path);
    mode_t mode = endpoint->kind == ENDPOINT_SYSTEM ? 0755 : 0700;
    struct stat status;
    if ((mkdir(path, mode) == 0 ? chmod(path, mode) < 0 : errno != EEXIST) ||
        lstat(path, &status) < 0)
        return refuse_path("make the directory", path, error);
    if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid() || status.st_mode & 022)
        return error_set(
            error, -EPERM,
            "%s is not a directory that only you can write to; remove it, or " ELSEWHERE, path);
    return 0;
}

static bool has_inode(const char *path, ino_t inode)
{
    struct stat status;
    return lstat(path, &status) == 0 && status.st_ino == inode;
}

static bool is_lock_current(const struct listener *listener, int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 && has_inode(listener->lock_path, status.st_ino);
}

static int refuse_taken(const char *path, struct error *error)
{
    return error_set(error, -EADDRINUSE,
                     "a daemon already listens on %s; `profctl shutdown` ends it, or " ELSEWHERE,
                     path);
}

static int take_lock(struct listener *listener, struct error *error)
{
    const char *path = endpoint_path(&listener->endpoint);
    snprintf(listener->lock_path, sizeof listener->lock_path, "%s.lock", path);
    /* A daemon that ends removes the file, maybe between our open and our flock. */
    while (listener->lock < 0) {
        AUTO_CLOSE int fd = open(listener->lock_path,
                                 O_RDONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
        if (fd < 0)
            return refuse_path("create a socket at", path, error);
        if (flock(fd, LOCK_EX | LOCK_NB) < 0)
            return errno == EWOULDBLOCK ? refuse_taken(path, error)
                                        : refuse_path("lock", listener->lock_path, error);
        if (is_lock_current(listener, fd))
            listener->lock = take_fd(&fd);
    }
    return 0;
}

static int remove_stale_socket(const struct endpoint *endpoint, struct error *error)
{
    const char *path = endpoint_path(endpoint);
    struct stat status;
    if (lstat(path, &status) < 0)
        return 0;
    if (!S_ISSOCK(status.st_mode))
        return error_set(error, -ENOTSOCK, "%s exists and is not a socket; " ELSEWHERE, path);
    AUTO_CLOSE int fd = endpoint_connect(endpoint);
    if (fd != -ECONNREFUSED)
        return refuse_taken(path, error);
    return unlink(path) < 0 ? refuse_path("remove the stale socket", path, error) : 0;
}

static int bind_socket(struct listener *listener, const struct audience *audience,
                       struct error *error)
{
    const struct sockaddr_un *address = &listener->endpoint.address;
    listener->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (listener->fd < 0)
        return error_system(error, -errno, "cannot create a socket");
    mode_t previous = umask(audience->everyone ? 0111 : audience->has_group ? 0117 : 0177);
    int bound = bind(listener->fd, address, sizeof *address);
    umask(previous);
    struct stat status;
    if (bound < 0 || lstat(address->sun_path, &status) < 0)
        return refuse_path("create a socket at", address->sun_path, error);
    listener->inode = status.st_ino;
    if ((audience->has_group && lchown(address->sun_path, -1, audience->group) < 0) ||
        listen(listener->fd, SOMAXCONN) < 0)
        return refuse_path("listen on", address->sun_path, error);
    return 0;
}

int listener_open(struct listener *listener, const struct endpoint *endpoint,
                  const struct audience *audience, struct error *error)
{
    *listener = (struct listener){.endpoint = *endpoint, .fd = -1, .lock = -1};
    int result = endpoint->kind == ENDPOINT_NAMED ? 0 : make_directory(endpoint, error);
    result = result ?: take_lock(listener, error);
    result = result ?: remove_stale_socket(endpoint, error);
    return result ?: bind_socket(listener, audience, error);
}

int listener_inherit(struct listener *listener, int fd, struct error *error)
{
    *listener = (struct listener){.fd = fd, .lock = -1, .inherited = true};
    struct sockaddr_un *address = &listener->endpoint.address;
    struct stat status;
    if (getsockname(fd, address, &(socklen_t){sizeof *address - 1}) < 0 ||
        lstat(address->sun_path, &status) < 0 || fcntl(fd, F_SETFL, O_NONBLOCK) < 0)
        return error_system(error, -errno,
                            "cannot find the file of the socket that systemd has passed");
    listener->inode = status.st_ino;
    return 0;
}

bool listener_is_reachable(const struct listener *listener)
{
    return listener->inode && has_inode(endpoint_path(&listener->endpoint), listener->inode);
}

void listener_close(struct listener *listener)
{
    if (!listener->inherited && listener_is_reachable(listener))
        unlink(endpoint_path(&listener->endpoint));
    if (listener->lock >= 0 && is_lock_current(listener, listener->lock))
        unlink(listener->lock_path);
    cleanup_close(&listener->fd);
    cleanup_close(&listener->lock);
}
