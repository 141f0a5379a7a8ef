/* The text that a grammar expects next, such as a JSON key with its punctuation, for drafting. It
 * is the text that the grammar forces, with optional white space filled in as the reply has written
 * it so far. Nothing here allocates, or affects what the grammar allows. */
#pragma once

#include "text/grammar/chart.h"
#include "text/grammar/lexicon.h"

enum { MAX_FORECAST = 128, MAX_SPACE_RUN = 32, FORECAST_CHOICES = 2 };

typedef struct {
    char bytes[MAX_SPACE_RUN];
    int length;
} space_run;

typedef enum { AFTER_BRACKET, AFTER_COMMA, AFTER_COLON, SPACED_MARKS } spaced_mark;

/* How a reply lays out its JSON. Start from {0}. */
typedef struct {
    space_run habits[SPACED_MARKS];
    bool known[SPACED_MARKS];
    char mark;       /* the reply's last byte that is not white space */
    space_run since; /* the white space after it */
} reply_layout;

void layout_follow(reply_layout *layout, slice text);

/* One byte, or one token that the grammar names, such as a call's marker. */
typedef struct {
    bough_token token; /* -1 for a byte */
    bool forced;       /* nothing else is allowed here */
    /* The tokens that start here, once forecast_tokens has looked them up. */
    bool looked_up;
    int choice_count;
    bough_token choices[FORECAST_CHOICES];
} forecast_unit;

typedef struct forecast {
    const lexicon *words;
    int length;
    char bytes[MAX_FORECAST];
    forecast_unit units[MAX_FORECAST];
} forecast;

/* Reads ahead from a set, on top of it, and with a small work budget of its own. */
void forecast_make(forecast *out, const lexicon *words, chart *parser, chart_set from,
                   reply_layout layout);

/* Points *out at the longest tokens that the forecast has from unit `at` on, the longest first.
 * Returns their count. */
int forecast_tokens(forecast *self, int at, const bough_token **out);

enum { OFF_FORECAST = -1, NOT_ALLOWED = -2 };
/* Returns the unit that follows a token that starts at `at`. If the token departs from the forecast
 * or outruns it, returns OFF_FORECAST, or NOT_ALLOWED if the grammar is sure to refuse it. */
int forecast_follow(const forecast *self, int at, bough_token token);
bool forecast_is_forced(const forecast *self, int first, int end);
