/* The CPU's roofline: its memory bandwidth and its int8 throughput, which speeds are compared
 * with. */
#pragma once

#include "base/error.h"

typedef struct {
    double read_bytes;    /* per second; bounds decoding, which reads every weight for each token */
    double multiply_adds; /* 8-bit, per second; bounds prefill */
} cpu_limits;

/* Takes about two seconds and up to 768 MiB. Both are 0 on a machine with no vector kernels. */
bool cpu_measure_limits(int threads, cpu_limits *out, bough_error *error);
