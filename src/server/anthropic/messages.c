/* Serves Anthropic's POST /v1/messages and POST /v1/messages/count_tokens. */
#include "server/anthropic/messages.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "base/random.h"
#include "server/dialect.h"
#include "server/errors.h"
#include "server/http/sse.h"
#include "server/request/controls.h"
#include "server/request/fields.h"

#include <inttypes.h>

typedef struct {
    inference job;
    uint64_t id;
    bool stream;
    bool hides_thinking;
} reply;

/* ---- The message ---- */

static void write_signature(buffer *out, const reply *answer, slice reasoning) {
    buffer text = {0};
    if (answer->hides_thinking && reasoning.length) {
        buffer_add_text(&text, SIGNATURE_PREFIX);
        buffer_add(&text, reasoning.data, reasoning.length);
    }
    buffer_add_text(out, ",\"signature\":");
    json_write_string(out, buffer_view(&text));
    out->failed |= text.failed;
    buffer_free(&text);
}

/* `text` is the part's, or empty at the start of a streamed block. */
static void write_block(buffer *out, const reply *answer, const chat_part *part, slice text) {
    if (part->kind == CHAT_TEXT) {
        buffer_add_text(out, "{\"type\":\"text\",\"text\":");
        json_write_string(out, text);
    } else if (part->kind == CHAT_REASONING) {
        buffer_add_text(out, "{\"type\":\"thinking\",\"thinking\":");
        json_write_string(out, answer->hides_thinking ? slice_of("") : text);
        write_signature(out, answer, text);
    } else {
        buffer_format(out, "{\"type\":\"tool_use\",\"id\":\"toolu_%016" PRIx64 "_%d\",\"name\":",
                      answer->id, part->call);
        json_write_string(out, buffer_view(&part->name));
        json *input = arguments_parse(text, &out->failed);
        buffer_format(out, ",\"input\":%s", json_kind_of(input) == JSON_OBJECT ? text.data : "{}");
        json_free(input);
    }
    buffer_add_byte(out, '}');
}

static void write_stop(buffer *out, const inference *job) {
    const char *reason = job->finish == BOUGH_FINISH_LENGTH ? "max_tokens"
                         : turn_wants_results(job->turn)    ? "tool_use"
                         : job->finish == BOUGH_FINISH_STOP ? "stop_sequence"
                                                            : "end_turn";
    buffer_format(out, "\"stop_reason\":\"%s\",\"stop_sequence\":", reason);
    if (strcmp(reason, "stop_sequence") == 0)
        json_write_string(out, parts_stop_string(&job->turn->parts));
    else
        buffer_add_text(out, "null");
}

/* Unlike OpenAI's prompt_tokens, input_tokens excludes the cached tokens. */
static void write_usage(buffer *out, const bough_usage *usage) {
    buffer_format(out,
                  ",\"usage\":{\"input_tokens\":%d,\"cache_creation_input_tokens\":0,"
                  "\"cache_read_input_tokens\":%d,\"output_tokens\":%d}",
                  usage->prompt_tokens - usage->cached_tokens, usage->cached_tokens,
                  usage->reply_tokens);
}

static void write_message(void *context, buffer *out) {
    const reply *answer = context;
    const inference *job = &answer->job;
    const part_list *parts = &job->turn->parts;
    buffer_format(out,
                  "{\"id\":\"msg_%016" PRIx64 "\",\"type\":\"message\",\"role\":\"assistant\","
                  "\"model\":",
                  answer->id);
    json_write_string(out, slice_of(job->served->name));
    buffer_add_text(out, ",\"content\":[");
    for (size_t i = 0; i < parts->count; i++) {
        if (i) buffer_add_byte(out, ',');
        write_block(out, answer, &parts->items[i], buffer_view(&parts->items[i].text));
    }
    buffer_add_text(out, "],");
    if (job->done)
        write_stop(out, job);
    else
        buffer_add_text(out, "\"stop_reason\":null,\"stop_sequence\":null");
    write_usage(out, &job->usage);
    buffer_add_byte(out, '}');
}

/* ---- The stream ---- */

static void write_begin(void *context, buffer *out) {
    sse_begin_typed(out, "message_start");
    buffer_add_text(out, ",\"message\":");
    write_message(context, out);
    sse_end_typed(out);
}

static void begin_block_event(buffer *out, const char *type, const chat_event *event) {
    sse_begin_typed(out, type);
    buffer_format(out, ",\"index\":%zu", event->index);
}

static void write_delta(buffer *out, const chat_event *event) {
    static const char *const starts[] = {[CHAT_REASONING] = "\"thinking_delta\",\"thinking\"",
                                         [CHAT_TEXT] = "\"text_delta\",\"text\"",
                                         [CHAT_CALL] = "\"input_json_delta\",\"partial_json\""};
    begin_block_event(out, "content_block_delta", event);
    buffer_format(out, ",\"delta\":{\"type\":%s:", starts[event->part->kind]);
    json_write_string(out, event->text);
    buffer_add_byte(out, '}');
    sse_end_typed(out);
}

static void write_block_end(buffer *out, const reply *answer, const chat_event *event) {
    if (event->part->kind == CHAT_REASONING) {
        begin_block_event(out, "content_block_delta", event);
        buffer_add_text(out, ",\"delta\":{\"type\":\"signature_delta\"");
        write_signature(out, answer, buffer_view(&event->part->text));
        buffer_add_byte(out, '}');
        sse_end_typed(out);
    }
    begin_block_event(out, "content_block_stop", event);
    sse_end_typed(out);
}

static void write_progress(void *context, buffer *out) {
    const reply *answer = context;
    for (chat_event event; parts_next(&answer->job.turn->parts, &event);) {
        if (event.kind == CHAT_BEGIN) {
            begin_block_event(out, "content_block_start", &event);
            buffer_add_text(out, ",\"content_block\":");
            write_block(out, answer, event.part, slice_of(""));
            sse_end_typed(out);
        } else if (event.kind == CHAT_END) {
            write_block_end(out, answer, &event);
        } else if (event.part->kind != CHAT_REASONING || !answer->hides_thinking) {
            write_delta(out, &event);
        }
    }
}

static void write_end(void *context, buffer *out) {
    const reply *answer = context;
    sse_begin_typed(out, "message_delta");
    buffer_add_text(out, ",\"delta\":{");
    write_stop(out, &answer->job);
    buffer_add_byte(out, '}');
    write_usage(out, &answer->job.usage);
    sse_end_typed(out);
    sse_begin_typed(out, "message_stop");
    sse_end_typed(out);
}

static void write_ping(void *context, buffer *out) {
    (void)context;
    sse_begin_typed(out, "ping");
    sse_end_typed(out);
}

static void write_failure(void *context, buffer *out, const bough_error *error) {
    const reply *answer = context;
    buffer_add_text(out, "event: error\n");
    sse_begin(out);
    api_write_error(answer->job.exchange, out, error);
    sse_end(out);
}

/* ---- The routes ---- */

static void free_reply(void *context) {
    reply *answer = context;
    if (answer->job.request) inference_close(&answer->job);
    free(answer);
}

static bool start(reply *out, const api_call *call, bough_error *error) {
    const json *body = call->body, *display = NULL;
    bough_request_options options = {0};
    chat_fields fields = {0};
    bool ok = field_flag(body, "stream", &out->stream, error) &&
              field_of_kind(json_get(body, "thinking"), "display", JSON_STRING, &display, error) &&
              controls_from_call(call, &options, error) &&
              chat_fields_read(call, messages_read, &fields, error) &&
              inference_start_chat(&out->job, call, &fields.wanted, options, error);
    /* "updates" and "titles" ask for short notes in place of the reasoning. Local models write no
     * such notes, so both just hide it. */
    out->hides_thinking = display && !slice_is(json_string(display), "summarized");
    chat_fields_free(&fields);
    controls_free(&options);
    return ok;
}

bool route_messages(const api_call *call, bough_error *error) {
    static const dialect words = {write_message, write_begin,   write_progress, write_end,
                                  write_ping,    write_failure, free_reply};
    reply *answer = NEW(reply, error);
    if (!answer) return false;
    answer->id = random_seed();
    if (start(answer, call, error))
        return dialect_respond(&words, answer, &answer->job, answer->stream, error);
    /* Claude Code compacts its history when an error says "prompt is too long". */
    int prompt = answer->job.usage.prompt_tokens;
    if (error->status == BOUGH_TOO_LONG && !prompt) /* too long even to be counted */
        error_prefix(error, "prompt is too long");
    else if (error->status == BOUGH_TOO_LONG)
        error_set(error, BOUGH_TOO_LONG, "prompt is too long: %d tokens > %d maximum", prompt,
                  MIN(bough_engine_context(call->served->engine), prompt - 1));
    free_reply(answer);
    return false;
}

bool route_count_tokens(const api_call *call, bough_error *error) {
    chat_opening opening;
    size_t count;
    bool ok = chat_fields_prompt(call, messages_read, &opening, &count, error);
    if (ok) {
        buffer body = {0};
        buffer_format(&body, "{\"input_tokens\":%zu}", count);
        http_respond(call->exchange, 200, &body);
    }
    opening_close(&opening);
    return ok;
}
