/* POST /v1/chat/completions */
#include "base/numbers.h"
#include "server/fields.h"
#include "server/openai.h"
#include "server/pieces.h"

static const unsupported_field UNSUPPORTED[] = {
    {"functions", "[]"},
    {"function_call", "\"none\""},
    {"audio"},
    {"web_search_options"},
    {"moderation"},
    {"store", "false"},
    {"verbosity", "\"medium\""},
    {"chat_template"},
    {"add_generation_prompt", "true"},
    {"continue_final_message", "false"},
    {"reasoning_format", "\"none\""},
};

static bool check_modalities(const json *body, bough_error *error) {
    const json *list = NULL;
    if (!field_of_kind(body, "modalities", JSON_ARRAY, &list, error)) return false;
    for (size_t i = 0; i < json_count(list); i++)
        if (!slice_is(json_string(json_at(list, i)), "text"))
            return FAIL(error, BOUGH_UNSUPPORTED, "'modalities' may only hold \"text\"");
    return true;
}

static bool check_thinking(const json *body, bough_error *error) {
    static const char *const names[] = {"reasoning_effort", "enable_thinking"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (json_get(body, names[i]))
            return FAIL(error, BOUGH_UNSUPPORTED,
                        "'%s' is not supported; if the model's template reads it, put it in "
                        "'chat_template_kwargs'",
                        names[i]);
    return true;
}

static bool read_logprobs(const json *body, bough_request_options *options, bough_error *error) {
    return field_flag(body, "logprobs", &options->logprobs, error) &&
           field_integer(body, "top_logprobs", 0, BOUGH_MAX_TOP_LOGPROBS, &options->top_logprobs,
                         error) &&
           (options->logprobs || !options->top_logprobs ||
            FAIL(error, BOUGH_INVALID, "'top_logprobs' needs 'logprobs' to be true"));
}

static bool read_chat(const api_call *call, bough_request_options *options, token_list *prompt,
                      bough_error *error) {
    const json *body = call->body;
    if (!call->served->chat)
        return FAIL(error, BOUGH_UNSUPPORTED, "only /v1/completions works with this model: %s",
                    call->served->why_no_chat);
    conversation turns = {0};
    options->new_text = true;
    return field_refuse(body, UNSUPPORTED, COUNT_OF(UNSUPPORTED), error) &&
           check_modalities(body, error) && check_thinking(body, error) &&
           read_logprobs(body, options, error) && field_required(body, "messages", error) &&
           field_of_kind(body, "messages", JSON_ARRAY, &turns.messages, error) &&
           field_of_kind(body, "chat_template_kwargs", JSON_OBJECT, &turns.variables, error) &&
           chat_prompt(call->served->chat, &turns, prompt, error);
}

static void write_message(buffer *out, slice text, reply_part part) {
    buffer_add_text(out, part == PART_WHOLE ? "\"message\":{" : "\"delta\":{");
    if (part != PART_CHUNK) buffer_add_text(out, "\"role\":\"assistant\",");
    if (part != PART_CHUNK || text.length) {
        buffer_add_text(out, "\"content\":");
        json_write_string(out, text);
    }
    buffer_add_byte(out, '}');
}

/* Leaves the object open. */
static void write_candidate(buffer *out, const tokenizer *vocabulary, bough_logprob candidate) {
    slice piece = tokenizer_piece(vocabulary, candidate.token);
    buffer_add_text(out, "{\"token\":");
    json_write_string(out, piece);
    buffer_add_text(out, ",\"logprob\":");
    openai_write_logprob(out, candidate.logprob);
    buffer_add_text(out, ",\"bytes\":");
    piece_write_bytes(out, piece);
}

static void write_logprobs(buffer *out, const inference *job) {
    buffer_add_text(out, "{\"content\":[");
    for (size_t i = 0; i < job->score_count; i++) {
        const scored_token *score = &job->scores[i];
        if (i) buffer_add_byte(out, ',');
        write_candidate(out, job->vocabulary, score->chosen);
        buffer_add_text(out, ",\"top_logprobs\":[");
        for (int rank = 0; rank < score->top_count; rank++) {
            if (rank) buffer_add_byte(out, ',');
            write_candidate(out, job->vocabulary, score->top[rank]);
            buffer_add_byte(out, '}');
        }
        buffer_add_text(out, "]}");
    }
    buffer_add_text(out, "],\"refusal\":null}");
}

bool route_chat_completions(const api_call *call, bough_error *error) {
    static const openai_route chat = {.id_prefix = "chatcmpl",
                                      .object = "chat.completion",
                                      .chunk_object = "chat.completion.chunk",
                                      .announces = true,
                                      .read = read_chat,
                                      .write_text = write_message,
                                      .write_logprobs = write_logprobs};
    return openai_generate(&chat, call, error);
}
