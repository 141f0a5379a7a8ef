#include "server/openai/openai.h"

#include "base/memory.h"
#include "base/random.h"
#include "base/speed.h"
#include "engine/engine.h"
#include "server/dialect.h"
#include "server/errors.h"
#include "server/http/sse.h"
#include "server/request/controls.h"
#include "server/request/fields.h"

#include <inttypes.h>
#include <math.h>

typedef struct {
    openai_route route;
    inference job;
    uint64_t id;
    int64_t created;
    bool stream;
    /* What the request wants in a stream's chunks. */
    bool include_usage, continuous_usage, timings_per_token, return_drafted, return_progress;
    prefill_progress progress; /* the last that was sent; `read` is -1 before any */
} reply;

/* ---- The request ---- */

/* Only one model is served, so any "model" is accepted. */
static bool read_common(const json *body, reply *out, bough_error *error) {
    const json *stream_options = NULL;
    return field_of_kind(body, "model", JSON_STRING, NULL, error) &&
           field_flag(body, "stream", &out->stream, error) &&
           field_flag(body, "return_drafted", &out->return_drafted, error) &&
           field_of_kind(body, "stream_options", JSON_OBJECT, &stream_options, error) &&
           field_flag(stream_options, "include_usage", &out->include_usage, error) &&
           field_flag(stream_options, "continuous_usage_stats", &out->continuous_usage, error) &&
           field_flag(body, "timings_per_token", &out->timings_per_token, error) &&
           field_flag(body, "return_progress", &out->return_progress, error);
}

static bool start(reply *out, const api_call *call, bough_error *error) {
    bough_request_options options = {.max_tokens = out->route.default_max_tokens};
    bool ok = read_common(call->body, out, error) && controls_from_call(call, &options, error) &&
              out->route.start(call, &options, &out->job, error);
    controls_free(&options);
    return ok;
}

/* ---- The response ---- */

void openai_write_logprob(buffer *out, float logprob) {
    /* JSON has no infinity; -9999 is OpenAI's figure for "very unlikely". */
    buffer_format(out, "%.9g", isfinite(logprob) ? logprob : -9999.0);
}

/* Opens the object, and its array of choices. */
static void write_head(buffer *out, const reply *answer) {
    const openai_route *route = &answer->route;
    buffer_format(
        out, "{\"id\":\"%s-%016" PRIx64 "\",\"object\":\"%s\",\"created\":%" PRId64 ",\"model\":",
        route->id_prefix, answer->id, answer->stream ? route->chunk_object : route->object,
        answer->created);
    json_write_string(out, slice_of(answer->job.served->name));
    buffer_add_text(out, ",\"choices\":[");
}

static void write_choice(buffer *out, const reply *answer, reply_part part, bool last) {
    const inference *job = &answer->job;
    buffer_add_text(out, "{\"index\":0,");
    answer->route.write_text(out, job, answer->id, part);
    buffer_add_text(out, ",\"logprobs\":");
    if (job->logprobs && (part == PART_CHUNK ? job->score_count : part == PART_WHOLE))
        answer->route.write_logprobs(out, job);
    else
        buffer_add_text(out, "null");
    const char *reason = job->finish == BOUGH_FINISH_LENGTH ? "\"length\"" : "\"stop\"";
    if (job->turn && turn_wants_results(job->turn)) reason = "\"tool_calls\"";
    buffer_format(out, ",\"finish_reason\":%s}", last ? reason : "null");
}

static void write_usage(buffer *out, const inference *job, const bough_usage *usage) {
    buffer_format(out,
                  ",\"usage\":{\"prompt_tokens\":%d,\"completion_tokens\":%d,\"total_tokens\":%d,"
                  "\"prompt_tokens_details\":{\"cached_tokens\":%d}",
                  usage->prompt_tokens, usage->reply_tokens,
                  usage->prompt_tokens + usage->reply_tokens, usage->cached_tokens);
    if (job->turn)
        buffer_format(out, ",\"completion_tokens_details\":{\"reasoning_tokens\":%d}",
                      job->turn->reasoning_tokens);
    buffer_add_byte(out, '}');
}

static void write_phase(buffer *out, const char *name, int tokens, double ms, double per_second) {
    buffer_format(out, ",\"%s_n\":%d,\"%s_ms\":%.3f", name, tokens, name, ms);
    buffer_format(out, ",\"%s_per_token_ms\":%.6g,\"%s_per_second\":%.6g", name,
                  per_second > 0 ? 1000 / per_second : 0, name, per_second);
}

/* llama-server's extension. */
static void write_timings(buffer *out, const bough_usage *usage) {
    buffer_format(out, ",\"timings\":{\"cache_n\":%d", usage->cached_tokens);
    write_phase(out, "prompt", usage->prompt_tokens - usage->cached_tokens, usage->prompt_ms,
                speed_of_prompt(usage));
    write_phase(out, "predicted", usage->reply_tokens, usage->reply_ms, speed_of_reply(usage));
    if (usage->drafted)
        buffer_format(out, ",\"draft_n\":%d,\"draft_n_accepted\":%d", usage->drafted,
                      usage->accepted);
    buffer_add_byte(out, '}');
}

static void write_whole(void *context, buffer *out) {
    const reply *answer = context;
    write_head(out, answer);
    write_choice(out, answer, PART_WHOLE, true);
    buffer_add_byte(out, ']');
    write_usage(out, &answer->job, &answer->job.usage);
    write_timings(out, &answer->job.usage);
    buffer_add_byte(out, '}');
}

/* Leaves the chunk's object open. */
static void begin_chunk(buffer *out, const reply *answer, reply_part part, bool last,
                        const bough_usage *usage) {
    sse_begin(out);
    write_head(out, answer);
    write_choice(out, answer, part, last);
    buffer_add_byte(out, ']');
    if (answer->include_usage && answer->continuous_usage)
        write_usage(out, &answer->job, usage);
    else if (answer->include_usage)
        buffer_add_text(out, ",\"usage\":null");
}

/* Sends the output since the last chunk. The stream's last chunk always has the timings. */
static void write_chunk(buffer *out, reply *answer, reply_part part, bool last) {
    inference *job = &answer->job;
    bool running = job->usage.reply_tokens && !job->done &&
                   (answer->timings_per_token || answer->continuous_usage);
    bough_usage usage = running ? request_usage(job->request) : job->usage;
    begin_chunk(out, answer, part, last, &usage);
    if (answer->return_drafted && job->watch.drafted) buffer_add_text(out, ",\"drafted\":true");
    if (answer->timings_per_token || (last && !answer->include_usage)) write_timings(out, &usage);
    buffer_add_byte(out, '}');
    sse_end(out);
    if (part == PART_CHUNK) inference_consume(job);
}

/* llama-server's "prompt_progress": a chunk without text whenever the prefill has advanced. The
 * last one, for the whole prompt, comes before the reply's first chunk. */
static void write_prompt_progress(buffer *out, reply *answer) {
    const inference *job = &answer->job;
    int total = job->usage.prompt_tokens;
    if (answer->progress.read == total) return;
    prefill_progress now = job->done ? (prefill_progress){.cached = job->usage.cached_tokens,
                                                          .read = total,
                                                          .ms = job->usage.prompt_ms}
                                     : request_progress(job->request);
    if (job->usage.reply_tokens) now.read = total; /* a preempted request prefills again */
    bool queued = now.ms == 0 && now.read < total;
    if (queued || now.read <= answer->progress.read) return;
    answer->progress = now;
    bough_usage usage = {.prompt_tokens = total, .cached_tokens = now.cached, .prompt_ms = now.ms};
    begin_chunk(out, answer, PART_NO_TEXT, false, &usage);
    usage.prompt_tokens = now.read;
    if (answer->timings_per_token) write_timings(out, &usage);
    buffer_format(
        out, ",\"prompt_progress\":{\"total\":%d,\"cache\":%d,\"processed\":%d,\"time_ms\":%.0f}}",
        total, now.cached, now.read, now.ms);
    sse_end(out);
}

/* The chunk with the role waits for the first token, since benchmarks take it as the time to first
 * token. */
static void write_progress(void *context, buffer *out) {
    reply *answer = context;
    const inference *job = &answer->job;
    if (answer->return_progress) write_prompt_progress(out, answer);
    if (answer->route.announces && (job->usage.reply_tokens || job->done)) {
        answer->route.announces = false;
        write_chunk(out, answer, PART_NO_TEXT, false);
    }
    if (job->text.length || job->score_count || (job->turn && parts_have_news(&job->turn->parts)))
        write_chunk(out, answer, PART_CHUNK, false);
}

static void write_end(void *context, buffer *out) {
    reply *answer = context;
    write_chunk(out, answer, PART_CHUNK, true);
    if (answer->include_usage) {
        sse_begin(out);
        write_head(out, answer);
        buffer_add_byte(out, ']');
        write_usage(out, &answer->job, &answer->job.usage);
        write_timings(out, &answer->job.usage);
        buffer_add_byte(out, '}');
        sse_end(out);
    }
    sse_begin(out);
    buffer_add_text(out, "[DONE]");
    sse_end(out);
}

static void write_keep_alive(void *context, buffer *out) {
    (void)context;
    buffer_add_text(out, ": keep-alive\n\n");
}

static void write_failure(void *context, buffer *out, const bough_error *error) {
    const reply *answer = context;
    sse_begin(out);
    api_write_error(answer->job.exchange, out, error);
    sse_end(out);
}

static void close_reply(void *context) {
    reply *answer = context;
    if (answer->job.request) inference_close(&answer->job);
    free(answer);
}

bool openai_generate(const openai_route *route, const api_call *call, bough_error *error) {
    reply *answer = NEW(reply, error);
    if (!answer) return false;
    *answer =
        (reply){.route = *route, .id = random_seed(), .created = time(NULL), .progress.read = -1};
    static const dialect words = {write_whole,      NULL,          write_progress, write_end,
                                  write_keep_alive, write_failure, close_reply};
    if (start(answer, call, error))
        return dialect_respond(&words, answer, &answer->job, answer->stream, error);
    close_reply(answer);
    return false;
}
