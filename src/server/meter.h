/* Tracks an engine request's progress and usage, for the log and the metrics. */
#pragma once

#include "server/routes.h"

typedef struct {
    http_exchange *exchange;
    metrics *totals;
    double submitted_at, reported_at;
    int reported_tokens; /* the prefill progress that was logged last */
    bool answering;      /* the first token has come */
    bool drafted;        /* the latest event is an accepted draft token */
    request_outcome outcome;
    bough_usage usage; /* until the end, only the token counts are valid */
} meter;

meter meter_start(const api_call *call, size_t prompt_tokens);
/* bough_next, which also logs the progress of a long prefill. */
bool meter_next(meter *self, bough_request *request, int timeout_ms, bough_event *event);
/* Notes the counts and speeds in the log line, and adds them to the metrics. */
void meter_close(const meter *self);
