/* GET /metrics, in Prometheus's text format. */
#include "server/metrics.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "base/speed.h"
#include "engine/engine.h"
#include "server/http/log.h"
#include "server/routes.h"

#include <pthread.h>

static const double BUCKET_SECONDS[] = {0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 600};

/* Doubles, as Prometheus keeps them. */
typedef struct {
    double requests[OUTCOMES];
    double prompt_tokens, cached_tokens, prompt_seconds;
    double reply_tokens, reply_passes, reply_seconds;
    double drafted, accepted, embedded_tokens;
    double first_tokens, first_token_seconds, first_tokens_within[COUNT_OF(BUCKET_SECONDS)];
    bough_usage latest;
} sums;

struct metrics {
    pthread_mutex_t lock;
    sums all;
};

metrics *metrics_new(bough_error *error) {
    metrics *totals = NEW(metrics, error);
    if (totals) *totals = (metrics){PTHREAD_MUTEX_INITIALIZER};
    return totals;
}

void metrics_free(metrics *totals) { free(totals); }

void metrics_add_first_token(metrics *totals, double seconds) {
    pthread_mutex_lock(&totals->lock);
    totals->all.first_tokens++;
    totals->all.first_token_seconds += seconds;
    for (size_t i = 0; i < COUNT_OF(BUCKET_SECONDS); i++)
        totals->all.first_tokens_within[i] += seconds <= BUCKET_SECONDS[i];
    pthread_mutex_unlock(&totals->lock);
}

void metrics_add_embedded(metrics *totals, size_t tokens) {
    pthread_mutex_lock(&totals->lock);
    totals->all.embedded_tokens += (double)tokens;
    pthread_mutex_unlock(&totals->lock);
}

static void add_usage(sums *all, const bough_usage *usage) {
    all->prompt_tokens += usage->prompt_tokens;
    all->cached_tokens += usage->cached_tokens;
    all->prompt_seconds += usage->prompt_ms / 1000;
    all->reply_tokens += usage->reply_tokens;
    all->reply_passes += usage->reply_passes;
    all->reply_seconds += usage->reply_ms / 1000;
    all->drafted += usage->drafted;
    all->accepted += usage->accepted;
    all->latest = *usage;
}

void metrics_add_request(metrics *totals, request_outcome outcome, const bough_usage *usage) {
    pthread_mutex_lock(&totals->lock);
    totals->all.requests[outcome]++;
    if (outcome == OUTCOME_COMPLETED) add_usage(&totals->all, usage);
    pthread_mutex_unlock(&totals->lock);
}

/* ---- The text ---- */

static void write_family(buffer *out, const char *name, const char *type, const char *help) {
    buffer_format(out, "# HELP bough_%s %s\n# TYPE bough_%s %s\n", name, help, name, type);
}

static void write_sample(buffer *out, const char *name_and_labels, double value) {
    buffer_format(out, "bough_%s %.15g\n", name_and_labels, value);
}

static void write_plain(buffer *out, const char *name, double value, const char *help) {
    write_family(out, name, slice_ends_with(slice_of(name), "_total") ? "counter" : "gauge", help);
    write_sample(out, name, value);
}

static void write_requests(buffer *out, const sums *all) {
    write_family(out, "requests_total", "counter", "Finished requests, by outcome.");
    write_sample(out, "requests_total{outcome=\"completed\"}", all->requests[OUTCOME_COMPLETED]);
    write_sample(out, "requests_total{outcome=\"abandoned\"}", all->requests[OUTCOME_ABANDONED]);
    write_sample(out, "requests_total{outcome=\"failed\"}", all->requests[OUTCOME_FAILED]);
    write_plain(out, "prompt_tokens_total", all->prompt_tokens, "Prompt tokens, cached or not.");
    write_plain(out, "prompt_cached_tokens_total", all->cached_tokens,
                "Prompt tokens that came from the cache.");
    write_plain(out, "prompt_seconds_total", all->prompt_seconds, "Time spent on prefill.");
    write_plain(out, "prompt_tokens_per_second", speed_of_prompt(&all->latest),
                "Prefill speed of the latest completed request.");
    write_plain(out, "reply_tokens_total", all->reply_tokens, "Generated tokens.");
    write_plain(out, "reply_passes_total", all->reply_passes,
                "Forward passes after each reply's first token.");
    write_plain(out, "reply_seconds_total", all->reply_seconds,
                "Time from each reply's first token to its last.");
    write_plain(out, "reply_tokens_per_second", speed_of_reply(&all->latest),
                "Decode speed of the latest completed request.");
    write_plain(out, "draft_tokens_total", all->drafted, "Draft tokens that the model verified.");
    write_plain(out, "draft_accepted_tokens_total", all->accepted,
                "Draft tokens that the model accepted.");
}

static void write_first_tokens(buffer *out, const sums *all) {
    write_family(out, "first_token_seconds", "histogram",
                 "Time from submitting a request to its first token, queueing included.");
    for (size_t i = 0; i < COUNT_OF(BUCKET_SECONDS); i++)
        buffer_format(out, "bough_first_token_seconds_bucket{le=\"%g\"} %.15g\n", BUCKET_SECONDS[i],
                      all->first_tokens_within[i]);
    write_sample(out, "first_token_seconds_bucket{le=\"+Inf\"}", all->first_tokens);
    write_sample(out, "first_token_seconds_sum", all->first_token_seconds);
    write_sample(out, "first_token_seconds_count", all->first_tokens);
}

static void write_engine(buffer *out, const served_model *served) {
    engine_load load = engine_stats(served->engine);
    write_plain(out, "requests_running", load.running, "Requests in prefill or decode.");
    write_plain(out, "requests_waiting", load.waiting, "Requests in the queue.");
    write_plain(out, "images_encoded_total", (double)load.images_encoded,
                "Images encoded by the vision tower.");
    write_family(out, "memory_bytes", "gauge", "Memory in use, by purpose.");
    write_sample(out, "memory_bytes{use=\"weights\"}",
                 (double)bough_model_describe(served->model)->weight_bytes);
    write_sample(out, "memory_bytes{use=\"requests\"}", (double)load.active_bytes);
    write_sample(out, "memory_bytes{use=\"cache\"}", (double)load.cached_bytes);
    write_plain(out, "memory_budget_bytes", (double)load.budget_bytes,
                "Total memory that the engine may use.");
    write_plain(out, "cache_disk_bytes", (double)load.disk_bytes,
                "Size of the prompt cache on disk.");
}

bool route_metrics(const api_call *call, bough_error *error) {
    (void)error;
    pthread_mutex_lock(&call->totals->lock);
    sums all = call->totals->all;
    pthread_mutex_unlock(&call->totals->lock);
    buffer body = {0};
    write_requests(&body, &all);
    write_first_tokens(&body, &all);
    if (call->served->engine) write_engine(&body, call->served);
    if (call->served->embedder)
        write_plain(&body, "embedded_tokens_total", all.embedded_tokens,
                    "Input tokens of embedding requests.");
    write_plain(&body, "log_dropped_lines_total", (double)log_dropped_lines(),
                "Log lines dropped because standard error was too slow.");
    http_skip_log(call->exchange);
    http_respond_as(call->exchange, 200, "text/plain; version=0.0.4; charset=utf-8", &body);
    return true;
}
