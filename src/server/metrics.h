/* Totals over a server's requests, for GET /metrics. Any thread may add to them. */
#pragma once

#include "base/error.h"

typedef struct metrics metrics;

typedef enum { OUTCOME_COMPLETED, OUTCOME_ABANDONED, OUTCOME_FAILED, OUTCOMES } request_outcome;

metrics *metrics_new(bough_error *error);
void metrics_free(metrics *totals);
void metrics_add_first_token(metrics *totals, double seconds);
void metrics_add_embedded(metrics *totals, size_t tokens);
/* Only a completed request's usage is counted. */
void metrics_add_request(metrics *totals, request_outcome outcome, const bough_usage *usage);
