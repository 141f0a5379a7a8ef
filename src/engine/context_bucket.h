/* Timings are kept for each doubling of the context, since attention's cost grows with it. */
#pragma once

enum { FIRST_BUCKET_TOKENS = 512 };

/* The last bucket also takes all positions beyond its range. */
static inline int context_bucket(int position, int buckets) {
    int bucket = 0;
    while (bucket < buckets - 1 && position >= FIRST_BUCKET_TOKENS << bucket) bucket++;
    return bucket;
}
