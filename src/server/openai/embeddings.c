/* Serves POST /v1/embeddings. The fields for truncating and normalising extend OpenAI's API. */
#include "base/clock.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "engine/embeddings/embedder.h"
#include "server/errors.h"
#include "server/request/field_table.h"
#include "server/request/fields.h"
#include "server/routes.h"

#include <openssl/evp.h>
#include <stdio.h>

enum { MAX_INPUTS = 2048, BYTES_A_VALUE = 24 /* as a float, and as text */ };
enum { AS_FLOATS, AS_BASE64 };

/* The state of one request, which outlives the request's body. */
typedef struct {
    api_call call;
    bough_embed_options options;
    int format;
    input_tokens tokens;
    float *vectors;
    bough_error why_cancelled;
} embeddings_call;

static void free_call(embeddings_call *job) {
    input_tokens_free(&job->tokens);
    free(job->vectors);
    free(job);
}

/* ---- The request ---- */

/* Ids from another tokenizer would give vectors that look right but mean nothing. This model's ids
 * are recognised by the special tokens that it puts around every text. */
static bool check_own_ids(const json *ids, const char *name, const tokenizer *vocabulary,
                          bough_error *error) {
    token_list markers = {0};
    bool ok = tokenizer_encode(vocabulary, slice_of(""), NULL, BOUGH_ADD_SPECIAL, &markers, error);
    bool framed =
        ok && markers.count && json_count(ids) >= markers.count &&
        json_integer(json_at(ids, 0), -1) == markers.items[0] &&
        json_integer(json_at(ids, json_count(ids) - 1), -1) == markers.items[markers.count - 1];
    free(markers.items);
    return ok &&
           (framed ||
            FAIL(error, BOUGH_INVALID,
                 "'%s' holds token ids without this model's markers around them, so they may be "
                 "another tokenizer's. Send text, or the ids that /tokenize gives with "
                 "'add_special'. "
                 "LangChain's OpenAIEmbeddings needs check_embedding_ctx_length=False",
                 name));
}

/* The caller frees out->tokens. */
static bool read_input(const json *value, const char *name, const bough_embedder *embedder,
                       bough_embed_input *out, bough_error *error) {
    if (json_kind_of(value) == JSON_STRING) {
        *out = (bough_embed_input){json_string(value).data, json_string(value).length};
        return true;
    }
    if (json_kind_of(value) != JSON_ARRAY)
        return field_mismatch(name, "a string or an array of token ids", value, error);
    if (!json_count(value)) return FAIL(error, BOUGH_INVALID, "'%s' is an empty array", name);
    token_list tokens = {0};
    bool ok = check_own_ids(value, name, embedder->vocabulary, error) &&
              field_tokens(value, name, embedder->info.vocabulary, &tokens, error);
    *out = (bough_embed_input){.tokens = tokens.items, .token_count = tokens.count};
    return ok;
}

/* One input, or an array of them. */
static bool read_inputs(embeddings_call *job, const json *input, bough_error *error) {
    const bough_embedder *embedder = job->call.served->embedder;
    bool is_list = json_kind_of(input) == JSON_ARRAY && json_count(input) &&
                   !json_is_number(json_at(input, 0));
    size_t count = is_list ? json_count(input) : 1;
    if (count > MAX_INPUTS)
        return FAIL(error, BOUGH_INVALID, "'input' has %zu items; the limit is %d", count,
                    MAX_INPUTS);
    bough_embed_input *inputs = NEW_ARRAY(bough_embed_input, count, error);
    if (!inputs) return false;
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        char name[32] = "input";
        if (is_list) snprintf(name, sizeof name, "input[%zu]", i);
        ok = read_input(is_list ? json_at(input, i) : input, name, embedder, &inputs[i], error);
    }
    job->options.inputs = inputs;
    job->options.input_count = count;
    ok = ok && embed_tokenize(embedder, &job->options, &job->tokens, error);
    job->options.inputs = NULL;
    for (size_t i = 0; i < count; i++) free((void *)inputs[i].tokens);
    free(inputs);
    return ok;
}

/* vLLM spells it "use_activation", and llama-server names a norm: 2 is Euclidean, and -1 none. */
static bool read_normalize(const json *body, bough_embed_options *options, bough_error *error) {
    const json *value = json_get(body, "embd_normalize");
    int64_t norm = value ? json_integer(value, 0) : 2;
    if (norm != 2 && norm != -1)
        return FAIL(error, BOUGH_UNSUPPORTED, "'embd_normalize' can only be 2 or -1");
    bool normalize = norm == 2;
    bool ok = field_flag(body, "use_activation", &normalize, error) &&
              field_flag(body, "normalize", &normalize, error);
    options->unnormalized = !normalize;
    return ok;
}

/* vLLM's field gives the length to truncate to, or -1 for the model's context. */
static bool read_truncate(const json *body, int context, bough_embed_options *options,
                          bough_error *error) {
    const json *value = json_get(body, "truncate_prompt_tokens");
    int64_t length = json_integer(value, 0);
    if (value && length != -1 && length != context)
        return FAIL(error, BOUGH_UNSUPPORTED,
                    "'truncate_prompt_tokens' can only be -1 or this model's %d", context);
    options->truncate = value != NULL;
    return field_flag(body, "truncate", &options->truncate, error);
}

static bool read_request(embeddings_call *job, const json *body, const bough_embedder_info *info,
                         bough_error *error) {
    static const char *const formats[] = {[AS_FLOATS] = "float", [AS_BASE64] = "base64", NULL};
    bough_embed_options *options = &job->options;
    options->dimensions = info->dimensions;
    return field_required(body, "input", error) &&
           field_choice(body, "encoding_format", formats, &job->format, error) &&
           field_integer(body, "dimensions", 1, info->dimensions, &options->dimensions, error) &&
           read_truncate(body, info->context, options, error) &&
           read_normalize(body, options, error) && read_inputs(job, json_get(body, "input"), error);
}

static bool make_room(embeddings_call *job, bough_error *error) {
    size_t values = job->options.input_count * (size_t)job->options.dimensions;
    size_t bytes = values * BYTES_A_VALUE + job->tokens.all.capacity * sizeof(bough_token);
    if (!http_hold(job->call.exchange, bytes, error)) return false;
    job->vectors = NEW_ARRAY(float, values, error);
    return job->vectors != NULL;
}

/* ---- The response ---- */

/* Encodes little-endian F32 in parts that are multiples of 3 bytes, so that only the last can need
 * padding. */
static void write_base64(buffer *out, const float *vector, int count) {
    enum { PART = 3 * 64 };
    buffer_add_byte(out, '"');
    for (int at = 0; at < count; at += PART) {
        unsigned char text[PART * sizeof(float) / 3 * 4 + 1];
        int bytes = MIN(PART, count - at) * (int)sizeof(float);
        buffer_add(out, text,
                   (size_t)EVP_EncodeBlock(text, (const unsigned char *)(vector + at), bytes));
    }
    buffer_add_byte(out, '"');
}

/* Nine significant digits round-trip any float. */
static void write_floats(buffer *out, const float *vector, int count) {
    for (int i = 0; i < count; i++) buffer_format(out, "%c%.9g", i ? ',' : '[', vector[i]);
    buffer_add_byte(out, ']');
}

static void respond(const embeddings_call *job) {
    const api_call *call = &job->call;
    buffer body = {0};
    buffer_add_text(&body, "{\"object\":\"list\",\"data\":[");
    for (size_t i = 0; i < job->options.input_count; i++) {
        int width = job->options.dimensions;
        buffer_format(&body,
                      "%s{\"object\":\"embedding\",\"index\":%zu,\"embedding\":", i ? "," : "", i);
        (job->format == AS_BASE64 ? write_base64 : write_floats)(&body, job->vectors + i * width,
                                                                 width);
        buffer_add_byte(&body, '}');
    }
    buffer_add_text(&body, "],\"model\":");
    json_write_string(&body, slice_of(call->served->embedder_name));
    buffer_format(&body, ",\"usage\":{\"prompt_tokens\":%zu,\"total_tokens\":%zu}}",
                  job->tokens.all.count, job->tokens.all.count);
    http_respond(call->exchange, 200, &body);
}

static bool is_cancelled(void *context) {
    embeddings_call *job = context;
    return !http_still_wanted(job->call.exchange, &job->why_cancelled);
}

static void embed_and_respond(void *context) {
    embeddings_call *job = context;
    const api_call *call = &job->call;
    size_t tokens = job->tokens.all.count;
    double start = clock_seconds();
    bough_error error;
    if (embed_run(call->served->embedder, &job->options, &job->tokens, job->vectors, &error)) {
        http_note(call->exchange, "embedded %zu tokens, %.0f tokens/s", tokens,
                  (double)tokens / (clock_seconds() - start));
        metrics_add_embedded(call->totals, tokens);
        respond(job);
    } else {
        api_fail(call->exchange, job->why_cancelled.status ? &job->why_cancelled : &error);
    }
    free_call(job);
}

bool route_embeddings(const api_call *call, bough_error *error) {
    const bough_embedder *embedder = call->served->embedder;
    if (!embedder)
        return FAIL(error, BOUGH_UNSUPPORTED,
                    "this server has no embedding model: start it with --embed-model");
    if (!field_table_check(call, error)) return false;
    embeddings_call *job = NEW(embeddings_call, error);
    if (!job) return false;
    *job = (embeddings_call){*call, {.cancelled = is_cancelled, .user_data = job}};
    job->call.body = NULL;
    if (!read_request(job, call->body, &embedder->info, error) || !make_room(job, error)) {
        free_call(job);
        return false;
    }
    http_respond_later(call->exchange, (callback){embed_and_respond, job});
    return true;
}
