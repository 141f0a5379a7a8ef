/* libFuzzer's entry points. Time is the processor's, not the clock's, so that a busy or suspended
 * machine neither shortens a run nor makes an input look slow. FUZZ_SECONDS ends the run. */
#include "harness.h"

#include "../random.h"
#include "base/file.h"
#include "base/folder.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>
#include <xxhash.h>

enum { MOST_SECONDS_AN_INPUT = 10, EDIT_BYTES = 8 };

int LLVMFuzzerInitialize(int *count, char ***arguments);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);

static char scratch[PATH_BYTES];
static int home; /* the folder to which libFuzzer's paths are relative */
static double allowed_seconds;

static void remove_scratch(void) {
    bough_error ignored;
    folder_remove(scratch, &(uint64_t){0}, &ignored);
}

static void report_slow_input(int signal_number) {
    static const char words[] = "this input takes too long\n";
    (void)signal_number;
    (void)!write(STDERR_FILENO, words, sizeof words - 1);
    abort();
}

static void allow_seconds(int seconds) {
    setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_sec = seconds}, NULL);
}

int LLVMFuzzerInitialize(int *count, char ***arguments) {
    (void)count, (void)arguments;
    const char *seconds = getenv("FUZZ_SECONDS"), *parent = getenv("TMPDIR");
    allowed_seconds = seconds ? strtod(seconds, NULL) : 0;
    snprintf(scratch, sizeof scratch, "%s/bough-fuzz-XXXXXX", parent ? parent : "/tmp");
    home = open(".", O_RDONLY | O_CLOEXEC);
    INVARIANT(mkdtemp(scratch) && chdir(scratch) == 0);
    atexit(remove_scratch);
    signal(SIGPROF, report_slow_input);
    if (TARGET.start) TARGET.start();
    return fchdir(home);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    INVARIANT(chdir(scratch) == 0);
    allow_seconds(MOST_SECONDS_AN_INPUT);
    TARGET.run((slice){(const char *)data, size});
    allow_seconds(0);
    /* libFuzzer takes this signal as a request to finish. */
    if (allowed_seconds > 0 && (double)clock() / CLOCKS_PER_SEC > allowed_seconds) raise(SIGUSR1);
    return fchdir(home);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
    uint64_t random = seed_of((slice){(const char *)&seed, sizeof seed});
    bool structured = TARGET.mutate && size && random_below(&random, 8);
    size_t length = structured ? TARGET.mutate((char *)data, size, room, &random) : 0;
    return length ? length : LLVMFuzzerMutate(data, size, room);
}

/* ---- Inputs ---- */

slice next_part(slice *rest) {
    const char *end = memchr(rest->data, '\f', rest->length);
    slice part = {rest->data, end ? (size_t)(end - rest->data) : rest->length};
    size_t taken = part.length + (end != NULL);
    *rest = (slice){rest->data + taken, rest->length - taken};
    return part;
}

uint8_t next_byte(slice *rest) {
    if (!rest->length) return 0;
    rest->length--;
    return (uint8_t)*rest->data++;
}

uint64_t seed_of(slice input) { return XXH3_64bits(input.data, input.length) | 1; }

/* ---- Files ---- */

void write_file(const char *path, slice contents, uint64_t size) {
    unlink(path);
    if (!contents.length && !size) return;
    int descriptor = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    INVARIANT(descriptor_write(descriptor, contents.data, contents.length));
    INVARIANT(size <= contents.length || ftruncate(descriptor, (off_t)size) == 0);
    close(descriptor);
}

/* Half of all places are among the first bytes, where the header is. */
static size_t next_place(slice *edits, size_t length) {
    size_t place = 0;
    for (int i = 0; i < 3; i++) place = place << 8 | next_byte(edits);
    return place / 2 % (place % 2 ? length : MIN(length, 320));
}

static void apply_edit(buffer *bytes, slice *edits) {
    uint8_t kind = next_byte(edits), amount = next_byte(edits);
    size_t at = next_place(edits, bytes->length), from = next_place(edits, bytes->length);
    size_t run = MIN((size_t)amount * amount, bytes->length - MAX(at, from));
    switch (kind % 8) {
    case 0: buffer_truncate(bytes, at); break;
    case 1: buffer_add_byte(bytes, (char)amount); break;
    case 2: memset(bytes->data + at, 0, run); break;
    case 3: memmove(bytes->data + at, bytes->data + from, run); break;
    default: bytes->data[at] = (char)(bytes->data[at] ^ amount);
    }
}

void damage_file(const char *path, slice edits) {
    buffer bytes = {0};
    bough_error error;
    require(file_read_all(path, SIZE_MAX, &bytes, &error), &error);
    while (edits.length >= EDIT_BYTES && bytes.length) apply_edit(&bytes, &edits);
    write_file(path, buffer_view(&bytes), 0);
    buffer_free(&bytes);
}

/* ---- Results ---- */

void require(bool ok, const bough_error *error) {
    if (ok) return;
    fprintf(stderr, "%s\n", error->message);
    abort();
}

void check_refusal(const bough_error *error) {
    INVARIANT(error->status != BOUGH_OK && error->message[0]);
}
