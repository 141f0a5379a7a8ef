#include "server/meter.h"

#include "base/clock.h"
#include "base/speed.h"
#include "engine/engine.h"

enum { REPORT_SECONDS = 5 };

meter meter_start(const api_call *call, size_t prompt_tokens) {
    double now = clock_seconds();
    return (meter){call->exchange,
                   call->totals,
                   .submitted_at = now,
                   .reported_at = now,
                   .outcome = OUTCOME_ABANDONED,
                   .usage.prompt_tokens = (int)prompt_tokens};
}

static void report_prefill(meter *self, bough_request *request) {
    double now = clock_seconds();
    if (now - self->reported_at < REPORT_SECONDS) return;
    int read = request_progress(request).read, total = self->usage.prompt_tokens;
    if (read <= self->reported_tokens) return;
    http_log(self->exchange, "prefill: %d of %d tokens (%d%%) after %.0f s", read, total,
             (int)(100.0 * read / total), now - self->submitted_at);
    self->reported_at = now;
    self->reported_tokens = read;
}

bool meter_next(meter *self, bough_request *request, int timeout_ms, bough_event *event) {
    if (!bough_next(request, timeout_ms, event)) {
        if (!self->answering) report_prefill(self, request);
        return false;
    }
    if (!self->answering && event->kind != BOUGH_EVENT_ERROR)
        metrics_add_first_token(self->totals, clock_seconds() - self->submitted_at);
    self->answering = true;
    self->drafted = event->drafted;
    if (event->kind == BOUGH_EVENT_TOKEN) {
        self->usage.reply_tokens++;
    } else {
        self->usage = event->usage;
        self->outcome = event->kind == BOUGH_EVENT_DONE ? OUTCOME_COMPLETED : OUTCOME_FAILED;
    }
    return true;
}

void meter_close(const meter *self) {
    const bough_usage *usage = &self->usage;
    metrics_add_request(self->totals, self->outcome, usage);
    if (self->outcome != OUTCOME_COMPLETED) {
        http_note(self->exchange, "prompt %d tokens, reply abandoned after %d",
                  usage->prompt_tokens, usage->reply_tokens);
        return;
    }
    http_note(self->exchange, "prompt %d tokens at %.1f/s, reply %d at %.1f/s",
              usage->prompt_tokens, speed_of_prompt(usage), usage->reply_tokens,
              speed_of_reply(usage));
    if (usage->cached_tokens) http_note(self->exchange, "%d cached", usage->cached_tokens);
    if (usage->drafted) http_note(self->exchange, "%.2f tokens per pass", tokens_per_pass(usage));
}
