#include "daemon/command/background.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

#include "common/base/cleanup.h"
#include "common/protocol/endpoint.h"
#include "common/protocol/wire.h"
#include "daemon/recording/profiler.h"

#define STARTER_FD 3

/* Returns an errno, as posix_spawn does. */
static int spawn_daemon(char **arguments, int starter)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    return posix_spawn_file_actions_init(&actions)
               ?: posix_spawn_file_actions_adddup2(&actions, starter, STARTER_FD)
               ?: posix_spawn_file_actions_addclosefrom_np(&actions, STARTER_FD + 1)
               ?: posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDWR, 0)
               ?: posix_spawn_file_actions_adddup2(&actions, STDIN_FILENO, STDOUT_FILENO)
               ?: posix_spawn_file_actions_adddup2(&actions, STDIN_FILENO, STDERR_FILENO)
               ?: posix_spawn_file_actions_addchdir_np(&actions, "/")
               ?: posix_spawnattr_init(&attributes)
               ?: posix_spawnattr_setsigmask(&attributes, &none)
               ?: posix_spawnattr_setsigdefault(&attributes, &all)
               ?: posix_spawnattr_setflags(&attributes,
                                           POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF)
               ?: posix_spawn(NULL, "/proc/self/exe", &actions, &attributes, arguments, environ);
}

/* The daemon works in "/", so it needs an absolute path. It finds the usual places by itself. */
static int name_socket(const char *socket, char **option, struct error *error)
{
    struct endpoint endpoint;
    int result = endpoint_find(socket, ENDPOINT_PRIVATE, &endpoint, error);
    if (result < 0 || endpoint.kind != ENDPOINT_NAMED)
        return result;
    const char *path = endpoint_path(&endpoint);
    AUTO_FREE char *directory = path[0] == '/' ? strdup("") : getcwd(NULL, 0);
    if (!directory ||
        asprintf(option, "--socket=%s%s%s", directory, *directory ? "/" : "", path) < 0)
        return error_system(error, -errno, "cannot make %s an absolute path", path);
    return endpoint_find(strchr(*option, '=') + 1, ENDPOINT_PRIVATE, &endpoint, error);
}

int background_start(const char *socket, uint64_t memory_bytes, struct client **client,
                     struct error *error)
{
    AUTO_FREE char *socket_option = NULL;
    int result = name_socket(socket, &socket_option, error);
    if (result < 0)
        return result;
    char memory[48], starter[24];
    snprintf(memory, sizeof memory, "--max-memory=%" PRIu64,
             memory_bytes ?: PROFILER_DEFAULT_MEMORY_BYTES);
    snprintf(starter, sizeof starter, "--starter-fd=%d", STARTER_FD);
    char *arguments[] = {"profd", "serve", starter, memory, socket_option, NULL};

    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return error_system(error, -errno, "cannot start the daemon");
    AUTO_CLOSE int ours = pair[0], theirs = pair[1];
    /* Through a child that leaves at once: the daemon is then nobody's child, and leads no session
     * that could gain a terminal. */
    pid_t child = fork();
    if (child == 0) {
        setsid();
        result = -spawn_daemon(arguments, theirs);
        if (result < 0) {
            error_system(error, result, "cannot start the daemon");
            wire_send_failure(theirs, result, error->message);
        }
        _exit(0);
    }
    if (child < 0)
        return error_system(error, -errno, "cannot start the daemon");
    waitpid(child, NULL, 0);
    return client_adopt(take_fd(&ours), client, error);
}
