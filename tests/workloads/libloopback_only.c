/* Preloaded, keeps a server that has no option for it (debuginfod) on 127.0.0.1. */
#include <arpa/inet.h>
#include <sys/syscall.h>
#include <unistd.h>

int bind(int fd, __CONST_SOCKADDR_ARG given, socklen_t bytes)
{
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
    const void *address = given.__sockaddr__;
    if (given.__sockaddr__->sa_family == AF_INET) {
        v4 = *given.__sockaddr_in__;
        inet_pton(AF_INET, "127.0.0.1", &v4.sin_addr);
        address = &v4;
    } else if (given.__sockaddr__->sa_family == AF_INET6) {
        v6 = *given.__sockaddr_in6__;
        inet_pton(AF_INET6, "::ffff:127.0.0.1", &v6.sin6_addr);
        address = &v6;
    }
    return (int)syscall(SYS_bind, fd, address, bytes);
}
