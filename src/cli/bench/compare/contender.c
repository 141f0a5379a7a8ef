#include "cli/bench/compare/contender.h"

#include "base/clock.h"
#include "base/units.h"
#include "cli/bench/compare/prompts.h"

enum { LOAD_MINUTES = 15, RETRY_MS = 100, WARM_UP_TOKENS = 4, MAX_FACT_BYTES = 500 };

const fact_name FACT_NAMES[FACTS] = {
    {"version", "Version"}, {"model", "Model"},   {"weights", "Weights"}, {"kv_type", "KV type"},
    {"drafter", "Drafter"}, {"device", "Device"}, {"command", "Command"}, {"note", "Note"},
};

/* Every sampling setting is sent, since servers have different defaults. */
static void write_body(const contender *self, const question *asked, buffer *out) {
    slice model = buffer_view(&self->facts[FACT_MODEL]);
    out->failed = asked->messages.failed;
    buffer_add_text(out, "{\"model\":");
    json_write_string(out, model.length ? model : slice_of("default"));
    buffer_format(out,
                  ",\"stream\":true,\"stream_options\":{\"include_usage\":true},\"max_tokens\":%d,"
                  "\"temperature\":%g,\"top_p\":0.95,\"seed\":%d,",
                  asked->max_tokens, asked->temperature, asked->seed);
    if (!self->strict)
        buffer_format(out,
                      "\"top_k\":20,\"min_p\":0,\"ignore_eos\":%s,\"cache_prompt\":%s,"
                      "\"chat_template_kwargs\":{\"enable_thinking\":false},",
                      asked->ignore_eos ? "true" : "false", asked->uncached ? "false" : "true");
    buffer_format(out, "\"messages\":%s}", buffer_view(&asked->messages).data);
}

bool contender_ask(const contender *self, question *questions, int count, stream *out,
                   bough_error *error) {
    buffer bodies[MAX_CONCURRENT] = {0};
    for (int i = 0; i < count; i++) {
        write_body(self, &questions[i], &bodies[i]);
        buffer_free(&questions[i].messages);
    }
    bool ok = client_chat(&self->address, bodies, count, out, error);
    for (int i = 0; i < count; i++) buffer_free(&bodies[i]);
    return ok;
}

static void add_part(buffer *out, const char *text) {
    if (*text) buffer_format(out, "%s%.*s", out->length ? ", " : "", MAX_FACT_BYTES, text);
}

static void add_member(buffer *out, const json *object, const char *key) {
    add_part(out, json_string(json_get(object, key)).data);
}

static bool names_a_secret(slice word) {
    return slice_ends_with(word, "key") || slice_ends_with(word, "token") ||
           slice_ends_with(word, "KEY") || slice_ends_with(word, "TOKEN") || slice_is(word, "-hft");
}

/* Reports get published, so the values of --api-key, HF_TOKEN and the like are left out. */
static void add_command(buffer *out, const char *command) {
    for (bool secret = false; *(command += strspn(command, " \t\n"));) {
        slice word = {command, strcspn(command, " \t\n")};
        slice name = {command, strcspn(command, "= \t\n")};
        command += word.length;
        if (out->length) buffer_add_byte(out, ' ');
        if (secret)
            buffer_add_text(out, "...");
        else if (names_a_secret(name) && name.length < word.length)
            buffer_format(out, "%.*s=...", (int)name.length, name.data);
        else
            buffer_add(out, word.data, word.length);
        secret = !secret && word.data[0] == '-' && names_a_secret(word);
    }
}

static void read_model(contender *self, const json *list) {
    const json *entry = json_at(list, 0);
    for (size_t i = 0; self->model && (entry = json_at(list, i)); i++)
        if (slice_is(json_string(json_get(entry, "id")), self->model)) break;
    add_part(&self->facts[FACT_MODEL],
             self->model ? self->model : json_string(json_get(entry, "id")).data);
    const json *meta = json_get(entry, "meta");
    uint64_t bytes = json_unsigned(json_get(meta, "size"));
    double parameters = (double)json_unsigned(json_get(meta, "n_params"));
    buffer *weights = &self->facts[FACT_WEIGHTS];
    add_member(weights, meta, "ftype");
    if (bytes) add_part(weights, size_in_words(bytes).text);
    if (bytes && parameters > 0)
        buffer_format(weights, ", %.2f bits each", 8 * (double)bytes / parameters);
}

static void read_props(contender *self, const json *props) {
    add_member(&self->facts[FACT_VERSION], props, "build_info");
    add_member(&self->facts[FACT_KV_TYPE], props, "kv_type");
    add_member(&self->facts[FACT_DRAFTER], props, "draft");
    add_member(&self->facts[FACT_DEVICE], props, "device");
    int64_t threads = json_integer(json_get(props, "threads"), 0);
    if (self->facts[FACT_DEVICE].length && threads > 0)
        buffer_format(&self->facts[FACT_DEVICE], ", %d thread%s", (int)threads,
                      threads == 1 ? "" : "s");
}

/* Reads the server's setup from /v1/models and /props. Either route may be missing. */
static bool describe(contender *self, bough_error *error) {
    json *models = NULL, *props = NULL;
    bool ok = client_get(&self->address, "/v1/models", &models, error) &&
              client_get(&self->address, "/props", &props, error);
    if (ok) {
        buffer arguments = {0};
        for (fact i = 0; i < FACTS; i++) buffer_truncate(&self->facts[i], 0);
        read_model(self, json_get(models, "data"));
        read_props(self, props);
        if (self->pid) process_add_command(self->pid, &arguments);
        add_command(&self->facts[FACT_COMMAND],
                    self->command ? self->command : buffer_view(&arguments).data);
        if (self->note) buffer_add_text(&self->facts[FACT_NOTE], self->note);
        buffer_free(&arguments);
    }
    json_free(models);
    json_free(props);
    return ok;
}

static bool say_something(const contender *self, bough_error *error) {
    question hello = {.max_tokens = WARM_UP_TOKENS, .ignore_eos = true, .uncached = true};
    stream reply = {0};
    prompt_write(&hello.messages, 0, 1);
    bool ok = contender_ask(self, &hello, 1, &reply, error);
    stream_free(&reply);
    return ok;
}

static bool warm_up(contender *self, bough_error *error) {
    if (!describe(self, error)) return false;
    if (say_something(self, error)) return true;
    if (error->status != BOUGH_UNSUPPORTED || self->strict) return false;
    self->strict = true;
    return say_something(self, error);
}

static bool start(contender *self, int context, const char *log, bough_error *error) {
    json *models;
    bool absent =
        !client_get(&self->address, "/v1/models", &models, error) && error->status != BOUGH_BUSY;
    json_free(models);
    if (!absent)
        return FAIL(error, BOUGH_INVALID,
                    "something already answers at %s; stop it, or drop --start", self->address.url);
    return child_start(&self->started, self->command, context, log, error);
}

bool contender_wake(contender *self, int context, const char *log, bough_error *error) {
    if (self->command && !start(self, context, log, error)) return false;
    if (self->pid) process_forget_peak(self->pid);
    double deadline = clock_seconds() + 60 * LOAD_MINUTES;
    for (bool announced = self->command; !warm_up(self, error); announced = true) {
        if (error->status == BOUGH_CANCELLED) return false;
        if (self->command && child_has_ended(&self->started, 0))
            return FAIL(error, BOUGH_IO, "its command ended before it served; see %s", log);
        if (error->status != BOUGH_BUSY && !(self->command && error->status == BOUGH_NOT_FOUND))
            return false;
        if (clock_seconds() > deadline)
            return FAIL_IN(error, "not ready after %d minutes", LOAD_MINUTES);
        if (!announced) fputs("waiting for the server to load its model\n", stderr);
        if (!client_pause(RETRY_MS, error)) return false;
    }
    return true;
}

uint64_t contender_peak_memory(const contender *self) {
    pid_t id = self->command ? self->started.id : self->pid;
    return id ? process_peak_memory(id) : 0;
}

void contender_rest(contender *self) { child_stop(&self->started); }

void contender_free(contender *self) {
    for (fact i = 0; i < FACTS; i++) buffer_free(&self->facts[i]);
}
