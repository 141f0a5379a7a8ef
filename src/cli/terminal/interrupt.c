#include "cli/terminal/interrupt.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <unistd.h>

/* A pipe wakes the waiting thread whichever thread the signal lands on. */
static int ends[2] = {-1, -1};

static void record(int signal_number) {
    (void)signal_number;
    int saved = errno;
    ssize_t written = write(ends[1], "", 1); /* if the pipe is full, a signal is already pending */
    (void)written;
    errno = saved;
}

bool interrupt_catch(int signal_number, bough_error *error) {
    if (ends[0] < 0 && (pipe(ends) != 0 || fcntl(ends[0], F_SETFL, O_NONBLOCK) != 0 ||
                        fcntl(ends[1], F_SETFL, O_NONBLOCK) != 0))
        return FAIL_SYSTEM(error, "cannot make a pipe");
    struct sigaction action = {.sa_handler = record, .sa_flags = SA_RESTART};
    sigemptyset(&action.sa_mask);
    return sigaction(signal_number, &action, NULL) == 0 ||
           FAIL_SYSTEM(error, "cannot catch signal %d", signal_number);
}

bool interrupt_take(int wait_ms) {
    if (ends[0] < 0) return false;
    struct pollfd watch = {ends[0], POLLIN};
    while (poll(&watch, 1, wait_ms) < 0 && errno == EINTR) continue;
    char signals[256];
    return read(ends[0], signals, sizeof signals) > 0;
}
