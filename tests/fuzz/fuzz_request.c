/* A letter that picks the chat template, a route, a body, what the model is to say, and more
 * headers. It goes to a real server on loopback, whose device only follows that script. */
#include "base/file.h"
#include "base/json.h"
#include "engine/load/model.h"
#include "harness.h"
#include "server/server.h"

#include <netinet/in.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

enum { VOCABULARY = 400, MOST_PASSES = 160, SPARE_PASSES = 12 };

static const char *const TEMPLATES[] = {
    TEST_DATA "/templates/tagged.jinja", TEST_DATA "/templates/channels.jinja",
    TEST_DATA "/templates/agent.jinja", TEST_DATA "/templates/instructions.jinja"};

static bough_model *model;
static served_model served[COUNT_OF(TEMPLATES)];
static api_server *server;
static struct sockaddr_in address = {.sin_family = AF_INET};

/* ---- The device. A request that was stopped early may still be in a pass. ---- */

static _Atomic bough_token script[MOST_PASSES];
static atomic_int passes, script_length;

static float *run_pass(backend *self, const batch *work, bough_error *error) {
    static float logits[MAX_BATCH_ROWS][VOCABULARY];
    (void)self;
    int pass = work->rows[work->row_count - 1].wants_logits ? passes++ : passes;
    if (pass > script_length + SPARE_PASSES) {
        error_set(error, BOUGH_IO, "the script is over");
        return NULL;
    }
    memset(logits[0], 0, sizeof logits[0]);
    logits[0][pass < script_length ? script[pass] : model->tokens.stops.items[0]] = 100;
    return logits[0];
}

static void commit(backend *self, const batch *work, int row) { (void)self, (void)work, (void)row; }

static void set_script(slice text) {
    token_list tokens = {0};
    bough_error ignored;
    tokenizer_encode(model->vocabulary, text, NULL, BOUGH_PARSE_SPECIAL, &tokens, &ignored);
    script_length = (int)MIN(tokens.count, MOST_PASSES);
    for (int i = 0; i < script_length; i++) script[i] = tokens.items[i];
    passes = 0;
    free(tokens.items);
}

/* ---- The server ---- */

static void check_log(const char *line) {
    for (; *line; line++) INVARIANT(*line >= ' ' && *line < 0x7F);
}

static const chat_template *load_template(const char *path) {
    bough_error error;
    buffer source = {0};
    require(file_read_all(path, SIZE_MAX, &source, &error), &error);
    chat_template *chat =
        chat_template_load(&(text_config){.chat_template = source.data}, model->vocabulary, &error);
    require(chat, &error);
    buffer_free(&source);
    return chat;
}

static void start(void) {
    bough_error error;
    signal(SIGPIPE, SIG_IGN);
    model = bough_model_open(
        &(bough_model_options){.path = FUZZ_SEEDS "/model", .threads = 1, .draft = "off"}, &error);
    require(model, &error);
    INVARIANT(model->info.vocabulary == VOCABULARY);
    model->device->run = run_pass;
    model->device->commit = commit;
    bough_engine_options limits = {.parallel = 1, .max_memory = 128 << 20};
    bough_engine *engine = bough_engine_start(model, &limits, &error);
    server = engine ? server_start(&(server_options){"127.0.0.1", .log = check_log}, &error) : NULL;
    require(server, &error);
    for (size_t i = 0; i < COUNT_OF(TEMPLATES); i++)
        served[i] = (served_model){"fuzzed", model, engine, load_template(TEMPLATES[i])};
    getsockname(server_listener(server)->socket, (struct sockaddr *)&address,
                &(socklen_t){sizeof address});
}

/* ---- The client ---- */

/* It ends with a reset, which leaves no port waiting. */
static buffer exchange(slice request) {
    buffer response = {0};
    bough_error ignored;
    int peer = socket(AF_INET, SOCK_STREAM, 0);
    setsockopt(peer, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    INVARIANT(connect(peer, (struct sockaddr *)&address, sizeof address) == 0);
    send(peer, request.data, request.length, 0);
    file_read_stream(peer, "the response", SIZE_MAX, &response, &ignored);
    close(peer);
    return response;
}

static void check_json(const char *text, size_t length) {
    json *value;
    bough_error error;
    /* A token's text may be a key, and hold a NUL; and a response wraps what it repeats. */
    require(json_parse((slice){text, length}, SIZE_MAX, &value, &error) ||
                error.status == BOUGH_UNSUPPORTED || strstr(error.message, "deep"),
            &error);
    json_free(value);
}

static void check_response(slice response) {
    const char *body = strstr(response.data, "\r\n\r\n");
    INVARIANT(body && strlen(response.data) == response.length);
    size_t head = (size_t)(body - response.data);
    if (memmem(response.data, head, "application/json", strlen("application/json")))
        check_json(body, strlen(body));
    if (!memmem(response.data, head, "event-stream", strlen("event-stream"))) return;
    INVARIANT(slice_ends_with(response, "\n\n"));
    for (const char *at = body; (at = strstr(at + 1, "\ndata: {"));)
        check_json(at + strlen("\ndata: "), strcspn(at + strlen("\ndata: "), "\n"));
}

/* What HTTP itself could not carry is left out: libmicrohttpd is not under test. */
static void add_printable(buffer *out, slice text, char least) {
    for (size_t i = 0; i < text.length; i++)
        if (text.data[i] >= least && text.data[i] < 0x7F) buffer_add_byte(out, text.data[i]);
}

static void run(slice input) {
    static const char *const headers[] = {"Host", "Origin"};
    server_offer(server, &served[next_byte(&input) % COUNT_OF(served)]);
    slice path = next_part(&input), body = next_part(&input);
    set_script(next_part(&input));
    buffer request = {0};
    buffer_add_text(&request, body.length ? "POST /" : "GET /");
    add_printable(&request, path, '!');
    buffer_format(&request, " HTTP/1.0\r\nContent-Length: %zu", body.length);
    for (size_t i = 0; i < COUNT_OF(headers) && input.length; i++) {
        buffer_format(&request, "\r\n%s: ", headers[i]);
        add_printable(&request, next_part(&input), ' ');
    }
    buffer_add_text(&request, "\r\n\r\n");
    buffer_add(&request, body.data, body.length);
    buffer response = exchange(buffer_view(&request));
    check_response(buffer_view(&response));
    buffer_free(&request);
    buffer_free(&response);
}

const fuzz_target TARGET = {start, run, mutate_json};
