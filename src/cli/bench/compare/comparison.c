#include "base/clock.h"
#include "base/file.h"
#include "base/machine.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "base/random.h"
#include "base/topology.h"
#include "base/units.h"
#include "cli/bench/compare/attempt.h"
#include "cli/bench/compare/figures.h"
#include "cli/bench/compare/reports.h"
#include "cli/terminal/interrupt.h"
#include "cli/terminal/terminal.h"

#include <signal.h>
#include <sys/utsname.h>

static const struct {
    const char *name;
    void (*write)(buffer *out, const comparison *run);
} REPORTS[] = {
    {"results.json", report_json}, {"results.md", report_markdown}, {"results.html", report_html}};

/* Used if no server reports token counts. It is about right for vocabularies of 50,000 tokens or
 * more. */
static const prompt_scale ESTIMATED_SCALE = {45, 10.5, false};

static void describe_run(comparison *self) {
    struct utsname system = {0};
    uname(&system);
    machine_add_name(&self->machine);
    buffer_format(&self->machine, "%s%d usable cores, %s, %s %s", self->machine.length ? ", " : "",
                  topology_threads(), size_in_words(machine_memory()).text, system.sysname,
                  system.machine);
    time_t now = time(NULL);
    strftime(self->date, sizeof self->date, "%Y-%m-%dT%H:%M:%SZ", gmtime(&now));
    if (!*self->folder) strftime(self->folder, PATH_BYTES, "compare-%Y%m%d-%H%M%S", gmtime(&now));
    self->first_sentence = (uint32_t)random_seed();
    self->scale = ESTIMATED_SCALE;
}

static bool claim_folder(comparison *self, bough_error *error) {
    char path[PATH_BYTES];
    for (size_t i = 0; i < COUNT_OF(REPORTS); i++) {
        if (!path_format(path, error, "%s/%s", self->folder, REPORTS[i].name)) return false;
        if (path_is_file(path))
            return FAIL(error, BOUGH_INVALID, "%s exists; give --out another folder", path);
    }
    return path_format(self->log, error, "%s/servers.log", self->folder);
}

static bool save(const comparison *self, bough_error *error) {
    bool ok = true;
    for (size_t i = 0; ok && i < COUNT_OF(REPORTS); i++) {
        char path[PATH_BYTES];
        buffer text = {0};
        REPORTS[i].write(&text, self);
        ok = buffer_check(&text, error) &&
             path_format(path, error, "%s/%s", self->folder, REPORTS[i].name) &&
             path_replace(path, buffer_view(&text), error);
        buffer_free(&text);
    }
    return ok;
}

static bool check_servers(comparison *self, bough_error *error) {
    for (contender *server = self->servers; server < self->servers + self->server_count; server++) {
        fprintf(stderr, "%s %s\n", server->command ? "starting" : "checking", server->name);
        bool ok =
            contender_wake(server, attempt_context(self, &self->tests[0]), self->log, error) &&
            (self->scale.counted || attempt_find_scale(self, server, error));
        contender_rest(server);
        if (!ok) return FAIL_IN(error, "%s", server->name);
    }
    return true;
}

static void show_outcome(const turn *taken, const bough_error *failure, double seconds) {
    buffer line = {0};
    for (measure which = 0; !failure && which < MEASURES; which++) {
        const char *name = MEASURE_INFO[which].key;
        if (taken->values[which] != 0)
            buffer_format(&line, " %s %s;", name,
                          amount_in_words(which, taken->values[which]).text);
        else if (*taken->remarks[which] && which != MEASURE_MEMORY)
            buffer_format(&line, " %s %s;", name, taken->remarks[which]);
    }
    if (failure) buffer_format(&line, " %s;", failure->message);
    buffer_format(&line, " %.0f s so far\n", seconds);
    terminal_write(stderr, buffer_view(&line));
    buffer_free(&line);
}

/* A server that failed a test skips the test's later rounds. */
static bool has_failed(const comparison *self, int test, int server) {
    for (int round = 0; round < self->rounds; round++)
        if (turn_at(self, test, round, server)->failed) return true;
    return false;
}

static bool take_turns(comparison *self, int *failures, bough_error *first_failure,
                       bough_error *error) {
    const int per_test = self->rounds * self->server_count, total = self->test_count * per_test;
    const double began = clock_seconds();
    for (int i = 0; i < total; i++) {
        int test = i / per_test, round = i % per_test / self->server_count;
        int server = i % self->server_count;
        const char *label = self->tests[test].label, *name = self->servers[server].name;
        if (has_failed(self, test, server)) continue;
        fprintf(stderr, "[%d/%d] %s, %s:", i + 1, total, label, name);
        bool ok = attempt_turn(self, test, round, server, error);
        show_outcome(turn_at(self, test, round, server), ok ? NULL : error,
                     clock_seconds() - began);
        if (!ok && error->status == BOUGH_CANCELLED) return false;
        if (!ok && (*failures)++ == 0) {
            *first_failure = *error;
            error_prefix(first_failure, "%s, %s", name, label);
        }
        if (!save(self, error)) return false;
    }
    return true;
}

static void print_report(const comparison *self) {
    buffer text = {0};
    report_markdown(&text, self);
    terminal_write(stdout, buffer_view(&text));
    fflush(stdout);
    buffer_free(&text);
}

/* A server started with --start has its own process group, so the terminal's signals miss it and
 * this process must stop it. Under nohup, SIGHUP stays ignored. */
static bool catch_signals(bough_error *error) {
    return interrupt_catch(SIGINT, error) && interrupt_catch(SIGTERM, error) &&
           (signal(SIGHUP, SIG_IGN) == SIG_IGN || interrupt_catch(SIGHUP, error));
}

bool comparison_run(comparison *self, bough_error *error) {
    describe_run(self);
    self->turns = NEW_ARRAY(turn, self->test_count * self->rounds * self->server_count, error);
    if (!self->turns || !claim_folder(self, error) || !catch_signals(error) ||
        !check_servers(self, error))
        return false;
    int failures = 0;
    bough_error first_failure;
    bool ok = take_turns(self, &failures, &first_failure, error);
    if (self->raw.length) print_report(self);
    if (self->raw.length && (ok || error->status == BOUGH_CANCELLED))
        fprintf(stderr, "wrote results.json, results.md and results.html in %s\n", self->folder);
    if (!ok || !failures) return ok;
    *error = first_failure;
    return failures > 1 && FAIL_IN(error, "%d tests failed; the first", failures);
}

void comparison_free(comparison *self) {
    for (int i = 0; i < self->server_count; i++) contender_free(&self->servers[i]);
    buffer_free(&self->machine);
    buffer_free(&self->raw);
    free(self->turns);
}
