/* Serves OpenAI's POST /v1/responses. */
#include "base/memory.h"
#include "base/numbers.h"
#include "base/random.h"
#include "server/dialect.h"
#include "server/errors.h"
#include "server/http/sse.h"
#include "server/openai/responses_items.h"
#include "server/request/controls.h"
#include "server/request/fields.h"

#include <inttypes.h>

typedef struct {
    inference job;
    item_writer items;
    buffer head; /* the start of the response's JSON, with the members that never change */
    bool stream;
    bool compacts; /* the output is one "compaction" item, which comes at the end */
} reply;

/* A response repeats its request's settings. */
static void write_head(buffer *out, const api_call *call, uint64_t id) {
    static const char *const repeated[][2] = {
        {"instructions", "null"},
        {"tools", "[]"},
        {"tool_choice", "\"auto\""},
        {"parallel_tool_calls", "true"},
        {"reasoning", "null"},
        {"text", "null"},
        {"max_output_tokens", "null"},
        {"temperature", "null"},
        {"top_p", "null"},
        {"metadata", "{}"},
    };
    buffer_format(out,
                  "{\"id\":\"resp_%016" PRIx64 "\",\"object\":\"response\",\"created_at\":%" PRId64
                  ",\"store\":false,\"model\":",
                  id, (int64_t)time(NULL));
    json_write_string(out, slice_of(call->served->name));
    for (size_t i = 0; i < COUNT_OF(repeated); i++) {
        const json *given = json_get(call->body, repeated[i][0]);
        buffer_format(out, ",\"%s\":%s", repeated[i][0], given ? "" : repeated[i][1]);
        if (given) json_write(out, given);
    }
}

static void write_usage(buffer *out, const inference *job) {
    const bough_usage *usage = &job->usage;
    buffer_format(out,
                  "{\"input_tokens\":%d,\"input_tokens_details\":{\"cached_tokens\":%d,"
                  "\"cache_write_tokens\":0},\"output_tokens\":%d,\"output_tokens_details\":"
                  "{\"reasoning_tokens\":%d},\"total_tokens\":%d}",
                  usage->prompt_tokens, usage->cached_tokens, usage->reply_tokens,
                  job->turn->reasoning_tokens, usage->prompt_tokens + usage->reply_tokens);
}

static void write_error(buffer *out, const bough_error *error) {
    const char *code = error->status == BOUGH_TOO_LONG  ? "context_length_exceeded"
                       : error->status == BOUGH_INVALID ? "invalid_prompt"
                                                        : "server_error";
    buffer_format(out, "{\"code\":\"%s\",\"message\":", code);
    json_write_string(out, slice_of(error->message));
    buffer_add_byte(out, '}');
}

/* A truncated summary still counts as complete: its text says that it was cut off, and it serves an
 * agent better than no summary. */
static bool is_cut(const reply *answer) {
    return answer->job.done && answer->job.finish == BOUGH_FINISH_LENGTH && !answer->compacts;
}

static const char *status_of(const reply *answer, const bough_error *failure) {
    if (failure) return "failed";
    if (!answer->job.done) return "in_progress";
    return is_cut(answer) ? "incomplete" : "completed";
}

/* For a finished reply, returns an error if a compaction produced no text, or else NULL. The client
 * would otherwise replace its history with an empty summary. */
static const bough_error *missing_summary(const reply *answer) {
    static const bough_error failure = {.status = BOUGH_IO,
                                        .message = "the model wrote no summary"};
    const part_list *parts = &answer->job.turn->parts;
    for (size_t i = 0; i < parts->count; i++)
        if (parts->items[i].kind == CHAT_TEXT) return NULL;
    return answer->compacts ? &failure : NULL;
}

static void write_output(buffer *out, const reply *answer, const bough_error *failure) {
    const inference *job = &answer->job;
    if (job->turn && !answer->compacts) {
        items_write_all(out, &answer->items, &job->turn->parts);
        return;
    }
    buffer_add_byte(out, '[');
    if (job->turn && job->done && !failure)
        items_write_compaction(out, &answer->items, &job->turn->parts);
    buffer_add_byte(out, ']');
}

static void write_response(buffer *out, const reply *answer, const bough_error *failure) {
    const inference *job = &answer->job;
    const char *status = status_of(answer, failure);
    bool cut = strcmp(status, "incomplete") == 0;
    buffer_add(out, answer->head.data, answer->head.length);
    buffer_format(out, ",\"status\":\"%s\",\"incomplete_details\":%s,\"output\":", status,
                  cut ? "{\"reason\":\"max_output_tokens\"}" : "null");
    write_output(out, answer, failure);
    buffer_add_text(out, failure ? ",\"error\":" : ",\"error\":null");
    if (failure) write_error(out, failure);
    bool counted = job->turn && job->done;
    buffer_add_text(out, counted ? ",\"usage\":" : ",\"usage\":null");
    if (counted) write_usage(out, job);
    buffer_add_byte(out, '}');
}

static void write_whole(void *context, buffer *out) {
    write_response(out, context, missing_summary(context));
}

/* ---- The stream ---- */

static void write_state(buffer *out, reply *answer, const char *type, const bough_error *failure) {
    items_begin_event(out, &answer->items, type);
    buffer_add_text(out, ",\"response\":");
    write_response(out, answer, failure);
    sse_end_typed(out);
}

/* This is also the keep-alive, because SSE comments do not reset Codex's idle timer. */
static void write_in_progress(void *context, buffer *out) {
    write_state(out, context, "response.in_progress", NULL);
}

static void write_begin(void *context, buffer *out) {
    write_state(out, context, "response.created", NULL);
    write_in_progress(context, out);
}

static void write_progress(void *context, buffer *out) {
    reply *answer = context;
    for (chat_event event; parts_next(&answer->job.turn->parts, &event);)
        if (!answer->compacts) items_write_event(out, &answer->items, &event);
}

static void write_failure(void *context, buffer *out, const bough_error *error) {
    reply *answer = context;
    api_note_error(answer->job.exchange, error);
    write_state(out, answer, "response.failed", error);
}

static void write_end(void *context, buffer *out) {
    reply *answer = context;
    const bough_error *failure = missing_summary(answer);
    if (failure) {
        write_failure(answer, out, failure);
        return;
    }
    if (answer->compacts)
        items_write_compaction_events(out, &answer->items, &answer->job.turn->parts);
    write_state(out, answer, is_cut(answer) ? "response.incomplete" : "response.completed", NULL);
}

/* ---- The route ---- */

static void free_reply(void *context) {
    reply *answer = context;
    if (answer->job.request) inference_close(&answer->job);
    tool_set_free(&answer->items.tools);
    buffer_free(&answer->head);
    free(answer);
}

static bool start(reply *out, const api_call *call, bough_error *error) {
    const json *body = call->body;
    slice summary = json_string(json_get(json_get(body, "reasoning"), "summary"));
    out->items = (item_writer){.id = random_seed(),
                               .summarises = summary.length && !slice_is(summary, "none")};
    out->compacts = responses_wants_compaction(body);
    write_head(&out->head, call, out->items.id);
    bough_request_options options = {0};
    chat_fields fields = {0};
    bool ok = buffer_check(&out->head, error) && field_flag(body, "stream", &out->stream, error) &&
              controls_from_call(call, &options, error) &&
              chat_fields_read(call, responses_read, &fields, error);
    if (out->compacts) {
        /* A summary is plain text, whatever the request asks of the conversation's answers. */
        fields.wanted.json = fields.wanted.must_call = false;
        fields.wanted.schema = NULL;
    }
    ok = ok && inference_start_chat(&out->job, call, &fields.wanted, options, error);
    out->items.tools = fields.script.tools;
    fields.script.tools = (tool_set){0};
    tool_set_keep_names(&out->items.tools);
    chat_fields_free(&fields);
    controls_free(&options);
    return ok;
}

bool route_responses(const api_call *call, bough_error *error) {
    static const dialect words = {write_whole,       write_begin,   write_progress, write_end,
                                  write_in_progress, write_failure, free_reply};
    reply *answer = NEW(reply, error);
    if (!answer) return false;
    if (start(answer, call, error))
        return dialect_respond(&words, answer, &answer->job, answer->stream, error);
    /* Codex recognises a context overflow only as a failure event inside a stream. */
    if (error->status == BOUGH_TOO_LONG && answer->stream) {
        answer->job.exchange = call->exchange; /* the job may have failed before it had one */
        return dialect_stream_failure(&words, answer, call->exchange, error);
    }
    free_reply(answer);
    return false;
}
