/* POST /v1/embeddings. `truncate` and `normalize` are extensions to OpenAI's shape. */
#include "base/clock.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "server/fields.h"
#include "server/routes.h"

#include <openssl/evp.h>
#include <stdio.h>

enum { MAX_INPUTS = 2048 };
enum { AS_FLOATS, AS_BASE64 };

typedef struct {
    bough_embed_options options;
    int format;
    bough_embed_input *inputs;
    token_list *tokens; /* for each input; empty for a text */
    float *vectors;
    size_t token_count;
    const http_exchange *exchange;
    bough_error why_cancelled;
} embeddings_call;

static bool read_input(embeddings_call *job, size_t index, const json *value, const char *name,
                       int vocabulary, bough_error *error) {
    if (json_kind_of(value) == JSON_STRING) {
        slice text = json_string(value);
        job->inputs[index] = (bough_embed_input){text.data, text.length};
        return true;
    }
    if (json_kind_of(value) != JSON_ARRAY)
        return field_mismatch(name, "a string or an array of token ids", value, error);
    if (!json_count(value)) return FAIL(error, BOUGH_INVALID, "'%s' is an empty array", name);
    token_list *tokens = &job->tokens[index];
    if (!field_tokens(value, name, vocabulary, tokens, error)) return false;
    job->inputs[index] = (bough_embed_input){.tokens = tokens->items, .token_count = tokens->count};
    return true;
}

/* One input, or an array of them. */
static bool read_inputs(embeddings_call *job, const json *input, int vocabulary, bough_error *error) {
    bool is_list = json_kind_of(input) == JSON_ARRAY && json_count(input) &&
                   !json_is_number(json_at(input, 0));
    size_t count = is_list ? json_count(input) : 1;
    if (count > MAX_INPUTS)
        return FAIL(error, BOUGH_INVALID, "'input' has %zu items; the limit is %d", count, MAX_INPUTS);
    job->options.inputs = job->inputs = NEW_ARRAY(bough_embed_input, count, error);
    job->tokens = NEW_ARRAY(token_list, count, error);
    if (!job->inputs || !job->tokens) return false;
    job->options.input_count = count;
    for (size_t i = 0; i < count; i++) {
        char name[32] = "input";
        if (is_list) snprintf(name, sizeof name, "input[%zu]", i);
        if (!read_input(job, i, is_list ? json_at(input, i) : input, name, vocabulary, error))
            return false;
    }
    return true;
}

static bool read_request(embeddings_call *job, const json *body, const bough_embedder_info *info,
                         bough_error *error) {
    static const char *const formats[] = {[AS_FLOATS] = "float", [AS_BASE64] = "base64", NULL};
    bough_embed_options *options = &job->options;
    bool normalize = true;
    options->dimensions = info->dimensions;
    bool ok = field_required(body, "input", error) &&
              field_choice(body, "encoding_format", formats, &job->format, error) &&
              field_integer(body, "dimensions", 1, info->dimensions, &options->dimensions, error) &&
              field_flag(body, "truncate", &options->truncate, error) &&
              field_flag(body, "normalize", &normalize, error) &&
              read_inputs(job, json_get(body, "input"), info->vocabulary, error);
    options->unnormalized = !normalize;
    return ok;
}

static bool is_cancelled(void *context) {
    embeddings_call *job = context;
    return !http_still_wanted(job->exchange, &job->why_cancelled);
}

static bool embed(embeddings_call *job, bough_embedder *embedder, bough_error *error) {
    job->options.cancelled = is_cancelled;
    job->options.context = job;
    job->vectors = NEW_ARRAY(float, job->options.input_count * (size_t)job->options.dimensions, error);
    bool ok = job->vectors && bough_embed(embedder, &job->options, job->vectors, &job->token_count, error);
    if (!ok && job->why_cancelled.status) *error = job->why_cancelled;
    return ok;
}

/* Little-endian F32. Only the last part can need padding. */
static void write_base64(buffer *out, const float *vector, int count) {
    enum { PART = 3 * 64 };
    buffer_add_byte(out, '"');
    for (int at = 0; at < count; at += PART) {
        unsigned char text[PART * sizeof(float) / 3 * 4 + 1];
        int bytes = MIN(PART, count - at) * (int)sizeof(float);
        buffer_add(out, text, (size_t)EVP_EncodeBlock(text, (const unsigned char *)(vector + at), bytes));
    }
    buffer_add_byte(out, '"');
}

/* Nine digits give back the same float. */
static void write_floats(buffer *out, const float *vector, int count) {
    for (int i = 0; i < count; i++) buffer_format(out, "%c%.9g", i ? ',' : '[', vector[i]);
    buffer_add_byte(out, ']');
}

static void respond(const api_call *call, const embeddings_call *job) {
    buffer body = {0};
    buffer_add_text(&body, "{\"object\":\"list\",\"data\":[");
    for (size_t i = 0; i < job->options.input_count; i++) {
        int width = job->options.dimensions;
        buffer_format(&body, "%s{\"object\":\"embedding\",\"index\":%zu,\"embedding\":", i ? "," : "", i);
        (job->format == AS_BASE64 ? write_base64 : write_floats)(&body, job->vectors + i * width, width);
        buffer_add_byte(&body, '}');
    }
    buffer_add_text(&body, "],\"model\":");
    json_write_string(&body, slice_of(call->served->embedder_name));
    buffer_format(&body, ",\"usage\":{\"prompt_tokens\":%zu,\"total_tokens\":%zu}}",
                  job->token_count, job->token_count);
    http_respond(call->exchange, 200, &body);
}

bool route_embeddings(const api_call *call, bough_error *error) {
    bough_embedder *embedder = call->served->embedder;
    if (!embedder)
        return FAIL(error, BOUGH_UNSUPPORTED,
                    "this server has no embedding model: start it with --embed-model");
    embeddings_call job = {.exchange = call->exchange};
    double start = clock_seconds();
    bool ok = read_request(&job, call->body, bough_embedder_describe(embedder), error) &&
              embed(&job, embedder, error);
    if (ok) {
        http_note(call->exchange, "embedded %zu tokens, %.0f tokens/s", job.token_count,
                  (double)job.token_count / (clock_seconds() - start));
        metrics_add_embedded(call->totals, job.token_count);
        respond(call, &job);
    }
    for (size_t i = 0; i < job.options.input_count; i++) free(job.tokens[i].items);
    free(job.tokens);
    free(job.inputs);
    free(job.vectors);
    return ok;
}
