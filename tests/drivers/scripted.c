/* scripted serve -m FOLDER ...: Bough's server and engine, on a device that says what it is told.
 *
 * It takes one request at a time, and talks to the test through files in the model's folder:
 *   script  the next replies, a line of token ids for each; read and removed when a reply starts
 *   prompt  written then: the tokens that were computed, at their positions
 *   hold    no pass ends while it exists
 * A reply goes on with the end of the turn once its line is used up. */
#include "base/file.h"
#include "base/memory.h"
#include "cli/service.h"
#include "cli/terminal/interrupt.h"
#include "engine/load/model.h"

#include <poll.h>
#include <signal.h>
#include <unistd.h>

enum { MAX_SCRIPT_BYTES = 1 << 24 };

static struct {
    int vocabulary;
    bough_token end, *path;
    float *logits;
    buffer script;
    const char *at;
    int length; /* of the path that a reply goes on from */
} device;

static void start_reply(int length) {
    bough_error ignored;
    const char *line_end = strchr(device.at, '\n');
    device.at = line_end ? line_end + 1 : "";
    if (access("script", F_OK) == 0) {
        buffer_free(&device.script);
        INVARIANT(file_read_all("script", MAX_SCRIPT_BYTES, &device.script, &ignored));
        INVARIANT(unlink("script") == 0);
        device.at = buffer_view(&device.script).data;
    }
    FILE *out = fopen("prompt", "w");
    INVARIANT(out);
    for (int i = 0; i < length; i++) fprintf(out, "%d ", device.path[i]);
    fclose(out);
}

static bough_token next_token(void) {
    if (!*device.at || *device.at == '\n') return device.end;
    char *rest;
    bough_token token = (bough_token)strtol(device.at, &rest, 10);
    device.at = rest;
    return token;
}

static float *run(backend *self, const batch *work, bough_error *error) {
    (void)self;
    (void)error;
    while (access("hold", F_OK) == 0) poll(NULL, 0, 10);
    int before = work->sequences[0].length, length = before + work->row_count;
    INVARIANT(work->sequence_count == 1);
    for (int i = 0; i < work->row_count; i++) device.path[before + i] = work->rows[i].token;
    if (!work->rows[work->row_count - 1].wants_logits) return device.logits;
    if (work->row_count > 1 || before != device.length) start_reply(length);
    bough_token token = next_token();
    device.length = length;
    memset(device.logits, 0, (size_t)device.vocabulary * sizeof *device.logits);
    device.logits[token] = 100;
    return device.logits;
}

static void commit(backend *self, const batch *work, int row) {
    (void)self;
    (void)work;
    (void)row;
}

static bool take_over(const runner *running, bough_error *error) {
    bough_model *model = running->model;
    device.vocabulary = model->info.vocabulary;
    device.end = tokenizer_role(model->vocabulary, ROLE_EOS);
    device.path = NEW_ARRAY(bough_token, (size_t)bough_engine_context(running->engine), error);
    device.logits = NEW_ARRAY(float, (size_t)device.vocabulary, error);
    device.at = "";
    model->device->run = run;
    model->device->commit = commit;
    return device.path && device.logits;
}

static void print_line(const char *line) { fprintf(stderr, "%s\n", line); }

int main(int count, char **arguments) {
    bough_error error = {BOUGH_INVALID, "usage: scripted serve -m FOLDER"};
    service own;
    if (count < 4 || chdir(arguments[3]) != 0 ||
        !service_listen(&own, &(server_options){"127.0.0.1", .log = print_line}, &error))
        return cli_fail(&error);
    fprintf(stderr, "listening on %s\n", server_listener(own.server)->url);
    bough_model_options wanted = {arguments[3], .threads = 1, .draft = "off"};
    bool ok = service_load(&own, &wanted, NULL, &(bough_engine_options){.parallel = 1}, &error) &&
              take_over(&own.running, &error) && interrupt_catch(SIGTERM, &error);
    if (ok) fputs("ready at that address\n", stderr);
    while (ok && !interrupt_take(-1)) continue;
    service_stop(&own);
    free(device.path);
    free(device.logits);
    buffer_free(&device.script);
    return ok ? EXIT_SUCCESS : cli_fail(&error);
}
