#include "daemon/command/background.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <spawn.h>
#include <stdarg.h>
#include <sys/wait.h>

#include "common/base/cleanup.h"
#include "common/protocol/endpoint.h"
#include "common/protocol/wire.h"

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

/* A command line that owns its words. */
struct words {
    char *items[DEBUG_DIRS_MAX + 6]; /* NULL-terminated */
    size_t count;
};

static void words_deinit(struct words *words)
{
    while (words->count)
        free(words->items[--words->count]);
}

__attribute__((format(printf, 2, 3))) static int add_word(struct words *words, const char *format,
                                                          ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&words->items[words->count], format, arguments);
    va_end(arguments);
    words->count += length >= 0;
    return length < 0 ? -ENOMEM : 0;
}

/* The daemon works in "/", so it needs absolute paths. */
static int add_path(struct words *words, const char *option, const char *path)
{
    if (path[0] == '/')
        return add_word(words, "--%s=%s", option, path);
    AUTO_FREE char *directory = getcwd(NULL, 0);
    return directory ? add_word(words, "--%s=%s/%s", option, directory, path) : -errno;
}

static int compose(struct words *words, const char *socket, uint64_t memory_bytes,
                   const struct debug_dirs *debug_dirs, struct error *error)
{
    struct endpoint endpoint;
    int result = endpoint_find(socket, ENDPOINT_PRIVATE, &endpoint, error);
    if (result < 0)
        return result;
    result = add_word(words, "profd") ?: add_word(words, "serve");
    result = result ?: add_word(words, "--starter-fd=%d", STARTER_FD);
    if (result == 0 && memory_bytes)
        result = add_word(words, "--max-memory=%" PRIu64, memory_bytes);
    for (const char *const *dir = debug_dirs->items; *dir && result == 0; dir++)
        result = add_path(words, "debug-dir", *dir);
    bool named = endpoint.kind == ENDPOINT_NAMED; /* it finds the usual places by itself */
    if (result == 0 && named)
        result = add_path(words, "socket", endpoint_path(&endpoint));
    if (result < 0)
        return error_system(error, result, "cannot start the daemon");
    /* The path may have become too long, which the daemon would have no way to tell us. */
    return named ? endpoint_find(strchr(words->items[words->count - 1], '=') + 1, ENDPOINT_NAMED,
                                 &endpoint, error)
                 : 0;
}

int background_start(const char *socket, uint64_t memory_bytes, const struct debug_dirs *debug_dirs,
                     struct client **client, struct error *error)
{
    AUTO(words_deinit) struct words words = {0};
    int result = compose(&words, socket, memory_bytes, debug_dirs, error);
    if (result < 0)
        return result;
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return error_system(error, -errno, "cannot start the daemon");
    AUTO_CLOSE int ours = pair[0], theirs = pair[1];
    /* Through a child that leaves at once: the daemon is then nobody's child, and leads no session
     * that could gain a terminal. */
    pid_t child = fork();
    if (child == 0) {
        setsid();
        result = -spawn_daemon(words.items, theirs);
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
