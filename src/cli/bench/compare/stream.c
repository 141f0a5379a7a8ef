#include "cli/bench/compare/stream.h"

#include "base/numbers.h"
#include "base/utf8.h"

slice error_message_in(const json *body) {
    const json *places[] = {json_get(json_get(body, "error"), "message"), json_get(body, "error"),
                            json_get(body, "message"), json_get(body, "detail")};
    for (size_t i = 0; i < COUNT_OF(places); i++)
        if (json_string(places[i]).length) return json_string(places[i]);
    return slice_of("");
}

static void read_count(const json *object, const char *key, int *out) {
    int64_t value = json_integer(json_get(object, key), -1);
    if (value >= 0 && value <= 1 << 24) *out = (int)value;
}

static void read_counts(stream *self, const json *chunk) {
    const json *usage = json_get(chunk, "usage"), *timings = json_get(chunk, "timings");
    self->has_timings |= json_is_number(json_get(timings, "predicted_n"));
    read_count(timings, "cache_n", &self->cached_tokens);
    read_count(timings, "predicted_n", &self->reply_tokens);
    read_count(timings, "draft_n", &self->drafted);
    read_count(timings, "draft_n_accepted", &self->accepted);
    self->prompt_ms = json_number(json_get(timings, "prompt_ms"), self->prompt_ms);
    self->predicted_ms = json_number(json_get(timings, "predicted_ms"), self->predicted_ms);
    read_count(usage, "prompt_tokens", &self->prompt_tokens);
    read_count(usage, "completion_tokens", &self->reply_tokens);
    read_count(json_get(usage, "prompt_tokens_details"), "cached_tokens", &self->cached_tokens);
}

static bool add_string(buffer *out, const json *value) {
    slice text = json_string(value);
    buffer_add(out, text.data, text.length);
    return text.length > 0;
}

/* A chunk with only a role does not count as the first token: many servers send it before
 * prefill. */
static void read_choice(stream *self, const json *choice, double now) {
    const json *delta = json_get(choice, "delta");
    const json *call = json_get(json_at(json_get(delta, "tool_calls"), 0), "function");
    size_t before = self->text.length;
    if (!add_string(&self->text, json_get(delta, "reasoning_content")))
        add_string(&self->text, json_get(delta, "reasoning"));
    add_string(&self->text, json_get(delta, "content"));
    add_string(&self->text, json_get(call, "name"));
    add_string(&self->text, json_get(call, "arguments"));
    add_string(&self->content, json_get(delta, "content"));
    bool has_text = self->text.length > before;
    bool ends = !self->finished && json_string(json_get(choice, "finish_reason")).length;
    if (!has_text && !ends) return;
    if (!self->chunks) self->first = now;
    self->last = now;
    self->chunks += has_text;
    self->finished |= ends;
}

static bool read_event(stream *self, slice data, double now, bough_error *error) {
    self->began = true;
    if (slice_is(data, "[DONE]")) {
        self->finished |= self->chunks > 0;
        return true;
    }
    json *chunk;
    if (!json_parse(data, MAX_ANSWER_VALUES, &chunk, error))
        return FAIL_IN(error, "an event of the stream cannot be read");
    bool ok = !json_get(chunk, "error") ||
              FAIL(error, BOUGH_INVALID, "the reply failed: %.300s", error_message_in(chunk).data);
    read_choice(self, json_at(json_get(chunk, "choices"), 0), now);
    read_counts(self, chunk);
    json_free(chunk);
    return ok;
}

static bool read_line(stream *self, double now, bough_error *error) {
    slice line = utf8_skip_bom(buffer_view(&self->line));
    bool ok = true;
    if (slice_ends_with(line, "\r")) line.length--;
    if (slice_starts_with(line, "data:")) {
        size_t skipped = strlen("data:") + slice_starts_with(line, "data: ");
        slice data = {line.data + skipped, line.length - skipped};
        ok = !data.length || read_event(self, data, now, error);
    } else if (!slice_starts_with(line, ":")) {
        buffer_add(&self->other, line.data, line.length);
    }
    buffer_truncate(&self->line, 0);
    return ok;
}

bool stream_feed(stream *self, slice bytes, double now, bough_error *error) {
    self->received += bytes.length;
    if (self->received > MAX_ANSWER_BYTES)
        return FAIL(error, BOUGH_INVALID, "the answer is over %d MiB", MAX_ANSWER_BYTES >> 20);
    for (const char *end; (end = memchr(bytes.data, '\n', bytes.length));) {
        size_t length = (size_t)(end - bytes.data);
        buffer_add(&self->line, bytes.data, length);
        if (!read_line(self, now, error)) return false;
        bytes = (slice){end + 1, bytes.length - length - 1};
    }
    buffer_add(&self->line, bytes.data, bytes.length);
    return true;
}

bool stream_end(stream *self, double now, bough_error *error) {
    if (!buffer_check(&self->line, error) || !read_line(self, now, error) ||
        !buffer_check(&self->text, error) || !buffer_check(&self->content, error))
        return false;
    if (!self->began)
        return FAIL(error, BOUGH_INVALID, "the answer is not a stream of events: %.200s",
                    buffer_view(&self->other).data);
    return self->finished || FAIL(error, BOUGH_IO, "the stream ended before the reply did");
}

void stream_free(stream *self) {
    buffer_free(&self->text);
    buffer_free(&self->content);
    buffer_free(&self->line);
    buffer_free(&self->other);
}
