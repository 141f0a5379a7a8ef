#include "cli/terminal/progress.h"

#include "base/clock.h"
#include "base/numbers.h"
#include "base/units.h"
#include "base/utf8.h"
#include "server/http/log.h"

#include <math.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { LINE_SECONDS = 10, NAME_COLUMNS = 32, MIN_BAR_COLUMNS = 8, MAX_BAR_COLUMNS = 40 };
enum { WORTH_ANNOUNCING = 10000000, WORTH_SHOWING_A_LOAD = 50000000 }; /* bytes */
static const double SAMPLE_SECONDS = 0.5, SMOOTHING_SECONDS = 3;

/* 0 unless standard error is a terminal that can redraw a line. */
static int terminal_columns(void) {
    const char *kind = getenv("TERM");
    if (!isatty(STDERR_FILENO) || (kind && strcmp(kind, "dumb") == 0)) return 0;
    struct winsize size;
    return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col : 80;
}

/* Updates the smoothed speed. Bytes that an earlier run downloaded come before the first sample, so
 * they do not inflate it. */
static void measure(progress_bar *bar, uint64_t done, double now) {
    double elapsed = now - bar->sampled_at;
    if (!bar->in_file || done < bar->sampled_bytes) {
        bar->rate = 0;
    } else {
        if (elapsed < SAMPLE_SECONDS) return;
        double latest = (double)(done - bar->sampled_bytes) / elapsed;
        double weight = bar->rate > 0 ? 1 - exp(-elapsed / SMOOTHING_SECONDS) : 1;
        bar->rate += weight * (latest - bar->rate);
    }
    bar->sampled_at = now;
    bar->sampled_bytes = done;
}

static void add_time_left(buffer *out, double seconds) {
    if (seconds >= 100 * 3600) return;
    int whole = (int)ceil(seconds);
    if (whole >= 3600)
        buffer_format(out, ", %dh%02dm left", whole / 3600, whole / 60 % 60);
    else if (whole >= 60)
        buffer_format(out, ", %dm%02ds left", whole / 60, whole % 60);
    else
        buffer_format(out, ", %ds left", whole);
}

static void add_figures(buffer *out, double rate, uint64_t done, uint64_t total) {
    buffer_format(out, "%d%% of %s", (int)(done * 100 / total), size_in_words(total).text);
    if (rate < 1) return;
    buffer_format(out, ", %s/s", size_in_words((uint64_t)rate).text);
    add_time_left(out, (double)(total - done) / rate);
}

/* The line must not wrap, so a long name keeps only its end, which tells files apart, and a
 * character that may be wide is shown as "?". */
static void add_short_name(buffer *out, const char *name, size_t columns) {
    slice text = slice_of(name);
    size_t start = text.length > columns ? text.length - columns + 3 : 0;
    if (start) buffer_add_text(out, "...");
    for (size_t at = start; at < text.length;) {
        int32_t code;
        at += utf8_next(text.data + at, text.length - at, &code);
        buffer_add_byte(out, code >= ' ' && code <= '~' ? (char)code : '?');
    }
}

static void draw(const char *name, double fraction, const char *figures, int columns) {
    enum { FIGURE_COLUMNS = sizeof "99% of 99.9 GB, 99.9 MB/s, 59m59s left" };
    buffer line = {0};
    int room = columns - FIGURE_COLUMNS - 1;
    add_short_name(&line, name, (size_t)MAX(MIN(room - MIN_BAR_COLUMNS - 3, NAME_COLUMNS), 12));
    int width = MIN(room - (int)line.length - 3, MAX_BAR_COLUMNS);
    if (width >= MIN_BAR_COLUMNS) {
        buffer_add_text(&line, " [");
        for (int i = 0; i < width; i++)
            buffer_add_byte(&line, i + 1 <= fraction * width ? '#' : '-');
        buffer_add_byte(&line, ']');
    }
    buffer_format(&line, " %s", figures);
    fprintf(log_stream(), "\r%.*s\033[K", columns - 1, buffer_view(&line).data);
    fflush(log_stream());
    buffer_free(&line);
}

/* Shows progress: on a terminal as a bar beside the name, and elsewhere as an occasional line that
 * starts with the verb. */
static void advance(progress_bar *bar, const char *verb, const char *name, uint64_t done,
                    uint64_t total) {
    double now = clock_seconds();
    bool first = !bar->in_file;
    measure(bar, done, now);
    bar->in_file = true;
    if (first) bar->printed_at = now;
    buffer figures = {0};
    add_figures(&figures, bar->rate, done, total);
    int columns = terminal_columns();
    if (columns) {
        draw(name, (double)done / (double)total, buffer_view(&figures).data, columns);
        bar->line_open = true;
    } else if ((first && total >= WORTH_ANNOUNCING) || now >= bar->printed_at + LINE_SECONDS) {
        fprintf(log_stream(), "%s%s: %s\n", verb, name, buffer_view(&figures).data);
        bar->printed_at = now;
    }
    buffer_free(&figures);
}

static void finish(progress_bar *bar, const char *verb, const char *name, uint64_t total) {
    fprintf(log_stream(), "%s%s %s (%s)\n", bar->line_open ? "\r\033[K" : "", verb, name,
            size_in_words(total).text);
    *bar = (progress_bar){0};
}

void progress_show(void *context, const char *file_name, uint64_t done, uint64_t total) {
    if (done == total)
        finish(context, "downloaded", file_name, total);
    else
        advance(context, "downloading ", file_name, done, total);
}

void progress_show_load(void *context, const char *doing, uint64_t done, uint64_t total) {
    progress_bar *bar = context;
    if (total < WORTH_SHOWING_A_LOAD) return;
    if (done < total)
        advance(bar, "", doing, done, total);
    else if (bar->in_file)
        finish(bar, "finished", doing, total);
}

void progress_end(progress_bar *bar) {
    if (bar->line_open) fputc('\n', log_stream());
    *bar = (progress_bar){0};
}
