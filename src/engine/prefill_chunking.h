/* How many prompt rows a pass may have, from the time that recent passes took. */
#pragma once

#include <stdbool.h>

enum { PACE_BANDS = 12 };

/* Start from {0}. */
typedef struct {
    double step;            /* seconds of a pass that only decodes */
    int step_trusted_for;   /* more passes */
    double row[PACE_BANDS]; /* seconds for each prompt row, for each doubling of the position */
} pace;

typedef struct {
    int decoding;  /* streams in the pass */
    int position;  /* of the first prompt row */
    bool yielding; /* one of the streams has a higher priority than the prompt */
} pace_case;

/* 0 only beside streams, now and then, to time their step. */
int pace_rows(const pace *self, pace_case pass);
void pace_learn(pace *self, pace_case pass, int prompt_rows, double seconds);
