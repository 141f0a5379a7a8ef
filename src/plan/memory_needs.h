/* The memory that a back end will take for a plan. Each back end works this out from the plan
 * alone, before any weight is read, with the code that also sizes its allocations. */
#pragma once

#include <stdint.h>

/* Few rows of a pass want logits or belong to a draft tree. Scratch is counted for this many. */
enum { USUAL_DRAFT_ROWS = 64 };

/* In bytes. All but `host` lie in the device's memory, which for the CPU is the host's. */
typedef struct {
    uint64_t weights; /* not those that the plan borrows or leaves on the host */
    uint64_t scratch; /* for the largest pass, or for an encoder's largest job */
    uint64_t page;    /* for each KV page in use */
    uint64_t state;   /* for each sequence's state in use */
    uint64_t host;    /* a GPU's transfer buffers in the host's memory */
} memory_needs;
