#include "server/http/listener.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

bool listener_read_address(const char *text, bool *loopback) {
    uint8_t four[4];
    struct in6_addr six;
    if (inet_pton(AF_INET, text, four) == 1) {
        *loopback = four[0] == 127;
        return true;
    }
    if (inet_pton(AF_INET6, text, &six) != 1) return false;
    *loopback =
        IN6_IS_ADDR_LOOPBACK(&six) || (IN6_IS_ADDR_V4MAPPED(&six) && six.s6_addr[12] == 127);
    return true;
}

/* Fills in `url` and `loopback` from the address that the socket is bound to. */
static bool describe(listener *out) {
    struct sockaddr_storage address;
    socklen_t size = sizeof address;
    char host[128], port[16];
    if (getsockname(out->socket, (struct sockaddr *)&address, &size) != 0 ||
        getnameinfo((struct sockaddr *)&address, size, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV) != 0)
        return false;
    listener_read_address(host, &out->loopback);
    snprintf(out->url, sizeof out->url, strchr(host, ':') ? "http://[%s]:%s" : "http://%s:%s", host,
             port);
    return true;
}

/* Leaves the cause of a failure in errno. */
static bool listen_at(listener *out, const struct addrinfo *at) {
    *out = (listener){.socket = socket(at->ai_family, at->ai_socktype, at->ai_protocol)};
    if (out->socket < 0) return false;
    int yes = 1; /* a restart need not wait for the last run's closed connections */
    if (setsockopt(out->socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes) == 0 &&
        fcntl(out->socket, F_SETFD, FD_CLOEXEC) == 0 &&
        bind(out->socket, at->ai_addr, at->ai_addrlen) == 0 &&
        listen(out->socket, SOMAXCONN) == 0 && describe(out))
        return true;
    int cause = errno;
    close(out->socket);
    errno = cause;
    return false;
}

/* Prefers a name's IPv4 address, since clients that are given "localhost" may try only that. */
static const struct addrinfo *preferred(const struct addrinfo *list) {
    for (const struct addrinfo *at = list; at; at = at->ai_next)
        if (at->ai_family == AF_INET) return at;
    return list;
}

bool listener_open(listener *out, const char *host, int port, bough_error *error) {
    char service[16];
    snprintf(service, sizeof service, "%d", port);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV}, *found;
    int problem = getaddrinfo(host, service, &hints, &found);
    if (problem || !found)
        return FAIL(error, BOUGH_INVALID, "cannot listen on '%s': %s", host, gai_strerror(problem));
    bool ok = listen_at(out, preferred(found));
    if (!ok && errno == EADDRINUSE)
        error_set(error, BOUGH_IO, "port %d of %s is already in use; choose another with --port",
                  port, host);
    else if (!ok)
        error_system(error, "cannot listen on port %d of %s", port, host);
    freeaddrinfo(found);
    return ok;
}
