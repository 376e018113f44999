#include "common/protocol/endpoint.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/time.h>

#include "common/base/cleanup.h"
#include "common/base/output_file.h"

enum {
    CONNECT_TIMEOUT_S = 10
};

/* su and sudo may leave another user's $XDG_RUNTIME_DIR in the environment. */
static bool is_own_directory(const char *path)
{
    struct stat status;
    return path && path[0] == '/' && stat(path, &status) == 0 && S_ISDIR(status.st_mode) &&
           status.st_uid == geteuid();
}

static bool find_private_path(char *path, size_t bytes)
{
    char login[32];
    snprintf(login, sizeof login, "/run/user/%u", geteuid());
    const char *runtime = getenv("XDG_RUNTIME_DIR");
    if (!is_own_directory(runtime))
        runtime = is_own_directory(login) ? login : NULL;
    if (runtime)
        snprintf(path, bytes, "%s/profd/profd.sock", runtime);
    else
        snprintf(path, bytes, "%s/profd-%u/profd.sock", output_file_scratch("/tmp"), geteuid());
    return runtime || geteuid() != 0 ||
           (access(ENDPOINT_SYSTEM_DIRECTORY, F_OK) < 0 && access("/run", W_OK) < 0);
}

int endpoint_find(const char *named, enum endpoint_kind otherwise, struct endpoint *endpoint,
                  struct error *error)
{
    char private_path[PATH_MAX];
    const char *path = named ?: getenv("PROFD_SOCKET");
    *endpoint = (struct endpoint){ENDPOINT_NAMED, {.sun_family = AF_UNIX}};
    if (!path || !*path) {
        bool private =
            otherwise == ENDPOINT_PRIVATE && find_private_path(private_path, sizeof private_path);
        endpoint->kind = private ? ENDPOINT_PRIVATE : ENDPOINT_SYSTEM;
        path = private ? private_path : ENDPOINT_SYSTEM_DIRECTORY "/profd.sock";
    }
    size_t room = sizeof endpoint->address.sun_path;
    if ((size_t)snprintf(endpoint->address.sun_path, room, "%s", path) >= room)
        return error_set(error, -ENAMETOOLONG,
                         "the socket's path is longer than %zu bytes: %.300s; choose a shorter one "
                         "with --socket or PROFD_SOCKET",
                         room - 1, path);
    return 0;
}

int endpoint_connect(const struct endpoint *endpoint)
{
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct timeval timeout = {CONNECT_TIMEOUT_S};
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout) < 0 ||
        TEMP_FAILURE_RETRY(connect(fd, &endpoint->address, sizeof endpoint->address)) < 0)
        return -errno;
    return take_fd(&fd);
}
