#include "server/content/pdftotext.h"

#include "base/clock.h"
#include "base/memory.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { WAIT_MS = 100, COMMAND_NOT_FOUND = 127 };

/* posix_spawn cannot set resource limits, so a shell sets them and then execs pdftotext. */
#define COMMAND                                                                                    \
    "ulimit -c 0; ulimit -t " PDF_CPU_SECONDS "; ulimit -v " PDF_MEMORY_KIB                        \
    "; exec pdftotext -q -layout -nopgbrk -enc UTF-8 - -"

typedef struct {
    pid_t id;
    int socket; /* connected to both its standard input and output */
    slice unsent;
    bool output_ended, ended;
    int status; /* from waitpid, once it has ended */
} child_process;

/* The child gets no environment variable but PATH, since others may hold keys. */
static bool spawn_on(int socket, pid_t *id, bough_error *error) {
    const char *folders = getenv("PATH");
    char *path = memory_format(error, "PATH=%s", folders ? folders : "/usr/bin:/bin");
    char *words[] = {"sh", "-c", COMMAND, NULL}, *environment[] = {path, NULL};
    posix_spawn_file_actions_t actions;
    if (!path || posix_spawn_file_actions_init(&actions) != 0) {
        free(path);
        return FAIL_MEMORY(error);
    }
    int failure = posix_spawn_file_actions_adddup2(&actions, socket, STDIN_FILENO);
    if (!failure) failure = posix_spawn_file_actions_adddup2(&actions, socket, STDOUT_FILENO);
    if (!failure)
        failure =
            posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    if (!failure) failure = posix_spawn(id, "/bin/sh", &actions, NULL, words, environment);
    posix_spawn_file_actions_destroy(&actions);
    free(path);
    return !failure || FAIL(error, BOUGH_IO, "cannot start pdftotext: %s", strerror(failure));
}

static bool start(child_process *child, bough_error *error) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0)
        return FAIL_SYSTEM(error, "cannot start pdftotext");
    fcntl(ends[0], F_SETFD, FD_CLOEXEC);
    fcntl(ends[1], F_SETFD, FD_CLOEXEC);
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    bool ok = spawn_on(ends[1], &child->id, error);
    close(ends[1]);
    if (!ok) close(ends[0]);
    child->socket = ends[0];
    return ok;
}

static bool should_retry(void) { return errno == EAGAIN || errno == EINTR; }

/* Waits briefly, then writes to the child and reads from it as much as is possible without
 * blocking. */
static void transfer(child_process *child, buffer *text) {
    struct pollfd watched = {.fd = child->socket,
                             .events = child->unsent.length ? POLLIN | POLLOUT : POLLIN};
    poll(&watched, 1, WAIT_MS);
    if (child->unsent.length) {
        ssize_t sent = write(child->socket, child->unsent.data, child->unsent.length);
        if (sent >= 0)
            child->unsent = (slice){child->unsent.data + sent, child->unsent.length - (size_t)sent};
        else if (!should_retry())
            child->unsent.length = 0;
        if (!child->unsent.length) shutdown(child->socket, SHUT_WR);
    }
    char bytes[1 << 14];
    ssize_t got = read(child->socket, bytes, sizeof bytes);
    if (got > 0) buffer_add(text, bytes, (size_t)got);
    child->output_ended = !got || (got < 0 && !should_retry());
}

static void check_end(child_process *child) {
    child->ended = waitpid(child->id, &child->status, WNOHANG) != 0;
    if (!child->ended) poll(NULL, 0, 1);
}

static pdf_outcome judge(const child_process *child, buffer *text) {
    if (text->length > PDF_MAX_TEXT) return PDF_TOO_MUCH_TEXT;
    if (!child->ended || !WIFEXITED(child->status)) return PDF_TOO_COSTLY;
    if (WEXITSTATUS(child->status) == COMMAND_NOT_FOUND) return PDF_NO_POPPLER;
    if (WEXITSTATUS(child->status)) return PDF_UNREADABLE;
    size_t length = text->length;
    while (length && isspace((uint8_t)text->data[length - 1])) length--;
    buffer_truncate(text, length);
    return length ? PDF_READ : PDF_NO_TEXT;
}

bool pdftotext_run(const http_exchange *exchange, slice contents, pdf_outcome *outcome,
                   buffer *text, bough_error *error) {
    child_process child = {.unsent = contents};
    if (!http_still_wanted(exchange, error) || !start(&child, error)) return false;
    double deadline = clock_seconds() + PDF_WALL_SECONDS;
    bool ok = true;
    while (ok && !child.ended && text->length <= PDF_MAX_TEXT && clock_seconds() < deadline) {
        if (child.output_ended)
            check_end(&child);
        else
            transfer(&child, text);
        ok = buffer_check(text, error) && http_still_wanted(exchange, error);
    }
    close(child.socket);
    if (!child.ended) {
        kill(child.id, SIGKILL);
        while (waitpid(child.id, NULL, 0) < 0 && errno == EINTR) continue;
    }
    *outcome = judge(&child, text);
    if (*outcome != PDF_READ) buffer_free(text);
    return ok;
}
