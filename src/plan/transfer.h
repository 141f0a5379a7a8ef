/* A copy of a byte range of a page or a state, to or from the host's memory. A page or state may
 * consist of several parts. The back end calls transfer_part for each in a fixed order, which
 * copies whatever falls within the range. */
#pragma once

#include "base/numbers.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

typedef struct {
    uint8_t *host;
    size_t skip, left; /* the bytes still to pass before the range starts, and still to copy */
    bool to_device;
} transfer;

static inline void transfer_part(transfer *move, uint8_t *part, size_t bytes) {
    size_t skipped = MIN(move->skip, bytes), count = MIN(move->left, bytes - skipped);
    move->skip -= skipped;
    if (!count) return;
    if (move->to_device)
        memcpy(part + skipped, move->host, count);
    else
        memcpy(move->host, part + skipped, count);
    move->host += count;
    move->left -= count;
}
