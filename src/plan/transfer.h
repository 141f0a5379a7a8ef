/* A stretch of a page's or a state's bytes, on its way to or from the host's memory. Whoever holds
 * the bytes offers its parts in a fixed order, and each gives or takes what falls in the stretch.
 */
#pragma once

#include "base/numbers.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

typedef struct {
    uint8_t *host;
    size_t skip, left; /* bytes before the stretch, and in it, that are still to be offered */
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
