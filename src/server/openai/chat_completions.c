/* Serves POST /v1/chat/completions, and llama-server's POST /apply-template. */
#include "server/openai/chat_messages.h"
#include "server/openai/openai.h"
#include "server/pieces.h"
#include "server/request/chat_fields.h"
#include "server/request/fields.h"

#include <inttypes.h>

static bool check_modalities(const json *body, bough_error *error) {
    const json *list = NULL;
    if (!field_of_kind(body, "modalities", JSON_ARRAY, &list, error)) return false;
    for (size_t i = 0; i < json_count(list); i++)
        if (!slice_is(json_string(json_at(list, i)), "text"))
            return FAIL(error, BOUGH_UNSUPPORTED, "'modalities' may only hold \"text\"");
    return true;
}

static bool read_logprobs(const json *body, bough_request_options *options, bough_error *error) {
    return field_flag(body, "logprobs", &options->logprobs, error) &&
           field_integer(body, "top_logprobs", 0, BOUGH_MAX_TOP_LOGPROBS, &options->top_logprobs,
                         error) &&
           (options->logprobs || !options->top_logprobs ||
            FAIL(error, BOUGH_INVALID, "'top_logprobs' needs 'logprobs' to be true"));
}

static bool read_chat(const json *body, chat_fields *out, bough_error *error) {
    chat_request *wanted = &out->wanted;
    bool new_turn = true;
    wanted->turns.tools = json_get(body, "tools");
    return check_modalities(body, error) &&
           field_flag(body, "continue_final_message", &wanted->continue_last, error) &&
           field_flag(body, "add_generation_prompt", &new_turn, error) &&
           (new_turn || wanted->continue_last ||
            FAIL(error, BOUGH_UNSUPPORTED,
                 "'add_generation_prompt' is not supported as false without "
                 "'continue_final_message'")) &&
           field_required(body, "messages", error) &&
           field_of_kind(body, "messages", JSON_ARRAY, &wanted->turns.messages, error) &&
           chat_messages_read(wanted->turns.messages, out, error);
}

static bool start_chat(const api_call *call, bough_request_options *options, inference *job,
                       bough_error *error) {
    chat_fields fields = {0};
    bool ok = chat_fields_read(call, read_chat, &fields, error) &&
              read_logprobs(call->body, options, error) &&
              inference_start_chat(job, call, &fields.wanted, *options, error);
    chat_fields_free(&fields);
    return ok;
}

/* ---- The response ---- */

/* The output since the last chunk, split into a message's members. */
typedef struct {
    buffer reasoning, content;
    buffer calls; /* JSON objects, with commas between */
} news;

static void add_call(buffer *out, const chat_event *event, uint64_t id, bool streamed) {
    const chat_part *call = event->part;
    buffer_add_text(out, out->length ? ",{" : "{");
    if (streamed) buffer_format(out, "\"index\":%d,", call->call);
    if (event->text.data == call->text.data) {
        buffer_format(out, "\"id\":\"call_%016" PRIx64 "_%d\",\"type\":\"function\",", id,
                      call->call);
        buffer_add_text(out, "\"function\":{\"name\":");
        json_write_string(out, buffer_view(&call->name));
        buffer_add_byte(out, ',');
    } else {
        buffer_add_text(out, "\"function\":{");
    }
    buffer_add_text(out, "\"arguments\":");
    json_write_string(out, event->text);
    buffer_add_text(out, "}}");
}

/* Where reasoning goes: to "reasoning_content", into the content between <think> and </think>, or
 * nowhere. */
typedef enum { REASONING_APART, REASONING_TAGGED, REASONING_HIDDEN } reasoning_place;

static news gather(const inference *job, uint64_t id, bool streamed, reasoning_place place) {
    news out = {0};
    bool tagged = place == REASONING_TAGGED;
    for (chat_event event; parts_next(&job->turn->parts, &event);) {
        bool thought = event.part->kind == CHAT_REASONING;
        if (thought && tagged && event.kind == CHAT_BEGIN)
            buffer_add_text(&out.content, "<think>\n");
        if (thought && tagged && event.kind == CHAT_END && !event.part->cut)
            buffer_add_text(&out.content, "\n</think>\n\n");
        if (event.kind != CHAT_DELTA || (thought && place == REASONING_HIDDEN)) continue;
        if (event.part->kind == CHAT_CALL)
            add_call(&out.calls, &event, id, streamed);
        else
            buffer_add(thought && !tagged ? &out.reasoning : &out.content, event.text.data,
                       event.text.length);
    }
    return out;
}

static void write_key(buffer *out, const char *key) {
    bool first = slice_ends_with(buffer_view(out), "{");
    buffer_format(out, "%s\"%s\":", first ? "" : ",", key);
}

static void write_news(buffer *out, news fresh, reply_part part) {
    buffer_add_text(out, part == PART_WHOLE ? "\"message\":{" : "\"delta\":{");
    if (part != PART_CHUNK) buffer_add_text(out, "\"role\":\"assistant\"");
    if (part != PART_CHUNK || fresh.content.length) {
        write_key(out, "content");
        if (fresh.calls.length && !fresh.content.length)
            buffer_add_text(out, "null");
        else
            json_write_string(out, buffer_view(&fresh.content));
    }
    if (fresh.reasoning.length) {
        write_key(out, "reasoning_content");
        json_write_string(out, buffer_view(&fresh.reasoning));
    }
    if (fresh.calls.length) {
        write_key(out, "tool_calls");
        buffer_format(out, "[%s]", fresh.calls.data);
    }
    buffer_add_byte(out, '}');
    out->failed |= fresh.reasoning.failed || fresh.content.failed || fresh.calls.failed;
    buffer_free(&fresh.reasoning);
    buffer_free(&fresh.content);
    buffer_free(&fresh.calls);
}

static news news_for(const inference *job, uint64_t id, reply_part part, reasoning_place place) {
    return part == PART_NO_TEXT ? (news){0} : gather(job, id, part == PART_CHUNK, place);
}

static void write_message(buffer *out, const inference *job, uint64_t id, reply_part part) {
    write_news(out, news_for(job, id, part, REASONING_APART), part);
}

static void write_tagged_message(buffer *out, const inference *job, uint64_t id, reply_part part) {
    write_news(out, news_for(job, id, part, REASONING_TAGGED), part);
}

static void write_answer_only(buffer *out, const inference *job, uint64_t id, reply_part part) {
    write_news(out, news_for(job, id, part, REASONING_HIDDEN), part);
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

/* The fields are llama-server's, SGLang's, vLLM's and OpenRouter's. */
static bool read_reasoning_place(const json *body, reasoning_place *out, bough_error *error) {
    enum { AUTO, DEEPSEEK, NONE };
    static const char *const formats[] = {"auto", "deepseek", "none", NULL};
    int format = AUTO;
    bool separate = true, include = true, exclude = false;
    bool ok = field_choice(body, "reasoning_format", formats, &format, error) &&
              field_flag(body, "separate_reasoning", &separate, error) &&
              field_flag(body, "include_reasoning", &include, error) &&
              (field_flag(json_get(body, "reasoning"), "exclude", &exclude, error) ||
               FAIL_IN(error, "'reasoning'"));
    *out = format == NONE || !separate ? REASONING_TAGGED : REASONING_APART;
    if (!include || exclude) *out = REASONING_HIDDEN;
    return ok;
}

bool route_chat_completions(const api_call *call, bough_error *error) {
    static openai_text_writer *const writers[] = {[REASONING_APART] = write_message,
                                                  [REASONING_TAGGED] = write_tagged_message,
                                                  [REASONING_HIDDEN] = write_answer_only};
    reasoning_place place;
    if (!read_reasoning_place(call->body, &place, error)) return false;
    const openai_route chat = {.id_prefix = "chatcmpl",
                               .object = "chat.completion",
                               .chunk_object = "chat.completion.chunk",
                               .announces = true,
                               .start = start_chat,
                               .write_text = writers[place],
                               .write_logprobs = write_logprobs};
    return openai_generate(&chat, call, error);
}

bool route_apply_template(const api_call *call, bough_error *error) {
    chat_opening opening;
    bool ok = chat_fields_prompt(call, read_chat, &opening, NULL, error);
    if (ok) {
        buffer body = {0};
        buffer_add_text(&body, "{\"prompt\":");
        json_write_string(&body, buffer_view(&opening.prompt.text));
        buffer_add_byte(&body, '}');
        http_respond(call->exchange, 200, &body);
    }
    opening_close(&opening);
    return ok;
}
