#include "server/http/log.h"

#include "base/clock.h"
#include "base/condition.h"
#include "base/folder.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

enum { QUEUE_BYTES = 128 << 10, FLUSH_SECONDS = 2 };

typedef struct {
    char text[QUEUE_BYTES];
    size_t length;
    uint64_t dropped; /* lines after `text` that did not fit */
} log_batch;

/* Lines are added to one batch while the thread writes the other. */
static struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    log_batch *filling;
    bool writing;
    uint64_t dropped;
} queue = {.lock = PTHREAD_MUTEX_INITIALIZER};
static log_batch batches[2];
static FILE *stream;

static uint64_t count_lines(const char *text, size_t length) {
    uint64_t lines = 0;
    for (size_t i = 0; i < length; i++) lines += text[i] == '\n';
    return lines;
}

static bool has_news(void) { return queue.filling->length || queue.filling->dropped; }

/* The stream is line-buffered, so this gets whole lines. Once a line is dropped, so is the rest of
 * its batch, which leaves a single gap. */
static ssize_t add_lines(void *cookie, const char *text, size_t length) {
    (void)cookie;
    pthread_mutex_lock(&queue.lock);
    log_batch *batch = queue.filling;
    if (!batch->dropped && length <= QUEUE_BYTES - batch->length) {
        memcpy(batch->text + batch->length, text, length);
        batch->length += length;
    } else {
        batch->dropped += count_lines(text, length);
        queue.dropped += count_lines(text, length);
    }
    pthread_cond_broadcast(&queue.changed);
    pthread_mutex_unlock(&queue.lock);
    return (ssize_t)length;
}

/* This avoids dprintf: glibc would flush its stream at exit, and so block on a stalled reader. */
static void write_notice(uint64_t dropped) {
    char line[80];
    snprintf(line, sizeof line, "warning: the log fell behind, and dropped %" PRIu64 " lines\n",
             dropped);
    (void)descriptor_write(STDERR_FILENO, line, strlen(line));
}

/* Empties the batch. Returns how many of its lines were lost to a failed write. */
static uint64_t write_batch(log_batch *batch) {
    bool written = descriptor_write(STDERR_FILENO, batch->text, batch->length);
    uint64_t lost = written ? 0 : count_lines(batch->text, batch->length);
    if (batch->dropped) write_notice(batch->dropped);
    batch->length = batch->dropped = 0;
    return lost;
}

static void *write_batches(void *unused) {
    pthread_mutex_lock(&queue.lock);
    for (;;) {
        while (!has_news()) pthread_cond_wait(&queue.changed, &queue.lock);
        log_batch *taken = queue.filling;
        queue.filling = &batches[taken == batches];
        queue.writing = true;
        pthread_mutex_unlock(&queue.lock);
        uint64_t lost = write_batch(taken);
        pthread_mutex_lock(&queue.lock);
        queue.dropped += lost;
        queue.writing = false;
        pthread_cond_broadcast(&queue.changed);
    }
    return unused;
}

#ifdef __APPLE__
static int add_few_lines(void *cookie, const char *text, int length) {
    return (int)add_lines(cookie, text, (size_t)length);
}
static FILE *open_stream(void) { return fwopen(NULL, add_few_lines); }
#else
static FILE *open_stream(void) {
    return fopencookie(NULL, "w", (cookie_io_functions_t){.write = add_lines});
}
#endif

bool log_start(bough_error *error) {
    queue.filling = batches;
    if (!condition_open(&queue.changed, error)) return false;
    pthread_t thread;
    int fault = pthread_create(&thread, NULL, write_batches, NULL);
    if (fault) return FAIL(error, BOUGH_NO_MEMORY, "cannot start a thread: %s", strerror(fault));
    pthread_detach(thread);
    stream = open_stream();
    if (!stream) return FAIL_MEMORY(error);
    setvbuf(stream, NULL, _IOLBF, BUFSIZ);
    return true;
}

FILE *log_stream(void) { return stream ? stream : stderr; }

void log_flush(void) {
    double deadline = clock_seconds() + FLUSH_SECONDS;
    fflush(stream);
    pthread_mutex_lock(&queue.lock);
    while ((queue.writing || has_news()) &&
           condition_wait_until(&queue.changed, &queue.lock, deadline))
        continue;
    pthread_mutex_unlock(&queue.lock);
}

uint64_t log_dropped_lines(void) {
    pthread_mutex_lock(&queue.lock);
    uint64_t dropped = queue.dropped;
    pthread_mutex_unlock(&queue.lock);
    return dropped;
}
