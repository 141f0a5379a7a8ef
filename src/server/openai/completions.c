/* Serves POST /v1/completions. */
#include "base/numbers.h"
#include "base/utf8.h"
#include "engine/load/model.h"
#include "server/openai/openai.h"
#include "server/request/chat_fields.h"
#include "server/request/controls.h"
#include "server/request/field_table.h"
#include "server/request/fields.h"

#include <math.h>
#include <stdlib.h>

static bool is_prompt(const json *value) {
    return json_kind_of(value) == JSON_STRING || json_kind_of(value) == JSON_ARRAY;
}

static bool read_prompt(const json *body, const bough_model *model, token_list *out,
                        bough_error *error) {
    const json *value = json_get(body, "prompt");
    bool add_special = true;
    if (!field_flag(body, "add_special_tokens", &add_special, error)) return false;
    /* Clients that batch send a list of prompts even when they have only one. */
    if (is_prompt(json_at(value, 0))) {
        if (json_count(value) > 1)
            return FAIL(
                error, BOUGH_UNSUPPORTED,
                "several prompts in one 'prompt' are not supported; send a request for each");
        value = json_at(value, 0);
    }
    if (!is_prompt(value))
        return field_mismatch("prompt", "a string or an array of token ids", value, error);
    if (json_kind_of(value) == JSON_ARRAY)
        return field_tokens(value, "prompt", model->info.vocabulary, out, error);
    return tokenizer_encode(model->vocabulary, json_string(value), NULL,
                            (add_special ? BOUGH_ADD_SPECIAL : 0) | BOUGH_PARSE_SPECIAL, out,
                            error);
}

/* controls_free releases the grammar. */
static bool read_format(const json *body, bough_request_options *options, bough_error *error) {
    chat_fields fields = {0};
    bool ok = chat_fields_format(body, &fields, error);
    if (ok && fields.wanted.json) {
        options->grammar = constraint_json(&fields.wanted, error);
        ok = options->grammar != NULL;
    }
    chat_fields_free(&fields);
    return ok;
}

static bool check_tools(const json *body, bough_error *error) {
    const json *tools = NULL, *choice = json_get(body, "tool_choice");
    if (!field_of_kind(body, "tools", JSON_ARRAY, &tools, error)) return false;
    if (slice_is(json_string(choice), "none")) return true;
    if (json_count(tools))
        return FAIL(error, BOUGH_UNSUPPORTED,
                    "'tools' is not supported; leave it out or set 'tool_choice' to \"none\"");
    return !choice || slice_is(json_string(choice), "auto") ||
           FAIL(error, BOUGH_UNSUPPORTED, "'tool_choice' is not supported; leave it out");
}

static bool read_completion(const api_call *call, bough_request_options *options,
                            token_list *prompt, bough_error *error) {
    const json *body = call->body;
    /* "logprobs" is a count here, but a flag in chat, so some clients send false for none. */
    options->logprobs = json_flag(json_get(body, "logprobs"), json_get(body, "logprobs") != NULL);
    return field_table_check(call, error) && read_format(body, options, error) &&
           check_tools(body, error) &&
           (!options->logprobs || field_integer(body, "logprobs", 0, BOUGH_MAX_TOP_LOGPROBS,
                                                &options->top_logprobs, error)) &&
           field_required(body, "prompt", error) &&
           read_prompt(body, call->served->model, prompt, error);
}

static bool starts_with_added_bos(const api_call *call, bough_token first) {
    const tokenizer *vocabulary = call->served->model->vocabulary;
    const json *prompt = json_get(call->body, "prompt");
    if (json_kind_of(prompt) == JSON_ARRAY) prompt = json_at(prompt, 0);
    slice text = json_string(prompt), piece = tokenizer_piece(vocabulary, first);
    text.length = MIN(text.length, piece.length);
    return json_kind_of(prompt) == JSON_STRING && first == tokenizer_role(vocabulary, ROLE_BOS) &&
           !slice_equal(text, piece);
}

static bool start_completion(const api_call *call, bough_request_options *options, inference *job,
                             bough_error *error) {
    token_list prompt = {0};
    bool echo = false;
    bool ok = read_completion(call, options, &prompt, error) &&
              field_flag(call->body, "echo", &echo, error);
    options->prompt_logprobs = echo && options->logprobs;
    options->prompt = prompt.items;
    options->prompt_count = prompt.count;
    ok = ok && inference_start(job, call, options, error);
    if (ok && echo && prompt.count) {
        job->echo = prompt;
        job->echo_hides_first = starts_with_added_bos(call, prompt.items[0]);
        job->echo_only = controls_want_only_echo(call->body);
    } else {
        free(prompt.items);
    }
    return ok;
}

static void write_text(buffer *out, const inference *job, uint64_t id, reply_part part) {
    (void)id;
    buffer_add_text(out, "\"text\":");
    json_write_string(out, part == PART_NO_TEXT ? slice_of("") : buffer_view(&job->text));
}

/* Tokens are JSON keys here, so one that is not valid UTF-8 is escaped: "bytes:\\xe2\\x80". */
static void write_token(buffer *out, slice piece) {
    if (utf8_valid_length(piece) == piece.length) {
        json_write_string(out, piece);
        return;
    }
    buffer_add_text(out, "\"bytes:");
    for (size_t i = 0; i < piece.length; i++)
        buffer_format(out, "\\\\x%02x", (uint8_t)piece.data[i]);
    buffer_add_byte(out, '"');
}

/* The likeliest tokens and the chosen one. Of two with the same text, the likelier is kept. */
static void write_candidates(buffer *out, const tokenizer *vocabulary, const scored_token *score) {
    slice pieces[BOUGH_MAX_TOP_LOGPROBS + 1];
    buffer_add_byte(out, '{');
    for (int rank = 0; rank <= score->top_count; rank++) {
        bough_logprob candidate = rank < score->top_count ? score->top[rank] : score->chosen;
        pieces[rank] = tokenizer_piece(vocabulary, candidate.token);
        int first = 0;
        while (first < rank && !slice_equal(pieces[first], pieces[rank])) first++;
        if (first < rank) continue;
        if (rank) buffer_add_byte(out, ',');
        write_token(out, pieces[rank]);
        buffer_add_byte(out, ':');
        openai_write_logprob(out, candidate.logprob);
    }
    buffer_add_byte(out, '}');
}

static void write_logprobs(buffer *out, const inference *job) {
    enum { TOKENS, LOGPROBS, TOP, OFFSETS, COLUMNS };
    static const char *const names[] = {"tokens", "token_logprobs", "top_logprobs", "text_offset"};
    for (int column = 0; column < COLUMNS; column++) {
        buffer_format(out, "%s\"%s\":[", column ? "]," : "{", names[column]);
        for (size_t i = 0; i < job->score_count; i++) {
            const scored_token *score = &job->scores[i];
            if (i) buffer_add_byte(out, ',');
            if (column == TOKENS)
                write_token(out, tokenizer_piece(job->vocabulary, score->chosen.token));
            bool unscored = isnan(score->chosen.logprob);
            if (unscored && (column == LOGPROBS || column == TOP)) buffer_add_text(out, "null");
            if (column == LOGPROBS && !unscored) openai_write_logprob(out, score->chosen.logprob);
            if (column == TOP && !unscored) write_candidates(out, job->vocabulary, score);
            if (column == OFFSETS) buffer_format(out, "%zu", score->offset);
        }
    }
    buffer_add_text(out, "]}");
}

bool route_completions(const api_call *call, bough_error *error) {
    static const openai_route completions = {.id_prefix = "cmpl",
                                             .object = "text_completion",
                                             .chunk_object = "text_completion",
                                             .default_max_tokens = 16,
                                             .start = start_completion,
                                             .write_text = write_text,
                                             .write_logprobs = write_logprobs};
    return openai_generate(&completions, call, error);
}
