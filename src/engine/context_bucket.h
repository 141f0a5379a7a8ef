/* Timings are kept for each doubling of the context, since attention's cost grows with it. */
#pragma once

enum { FIRST_BAND_TOKENS = 512 };

/* The last of the `bands` takes all that lies beyond. */
static inline int band_of(int position, int bands) {
    int band = 0;
    while (band < bands - 1 && position >= FIRST_BAND_TOKENS << band) band++;
    return band;
}
