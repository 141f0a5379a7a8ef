/* Progress of downloading and of quantising, on standard error: a bar on a terminal, and an
 * occasional line elsewhere. */
#pragma once

#include "hub/hub.h"

/* Start from {0}. */
typedef struct {
    bool in_file, line_open;
    double sampled_at, printed_at;
    uint64_t sampled_bytes;
    double rate; /* bytes a second, smoothed; 0 until known */
} progress_bar;

/* A hub_progress whose context is a progress_bar. */
void progress_show(void *context, const char *file_name, uint64_t done, uint64_t total);
/* The same for a load_progress. It prints nothing for weights that are small enough to load
 * quickly. */
void progress_show_load(void *context, const char *doing, uint64_t done, uint64_t total);
/* Ends a line that a failure left open. */
void progress_end(progress_bar *bar);
