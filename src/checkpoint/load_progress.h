/* Progress reports from the slow parts of loading a model. */
#pragma once

#include <stdint.h>

/* `report` may be NULL. Its calls come from any thread, but one at a time. */
typedef struct {
    void (*report)(void *context, const char *doing, uint64_t done_bytes, uint64_t total_bytes);
    void *context;
} load_progress;
