/* Aggregates a comparison's turns into figures, and writes the tables and text that the reports
 * share. */
#pragma once

#include "bench/samples.h"
#include "cli/bench/compare/comparison.h"

typedef enum { UNIT_RATE, UNIT_SECONDS, UNIT_BYTES } unit;

typedef struct {
    const char *key, *title, *method;
    test_kind kind;
    unit counted_in; /* higher is better for a rate, and lower for the others */
} measure_info;
extern const measure_info MEASURE_INFO[MEASURES];

/* One server's result for one measure of one test. */
typedef struct {
    int count, ratio_count; /* rounds behind each summary; 0 if there is none */
    summary value;
    summary ratio;      /* to the first server, within each round; above 1 is better */
    const char *remark; /* empty if there is none */
    summary prompt_tokens, reply_tokens;
    double drafted, accepted, passes; /* over the counted rounds */
    bool same_text; /* the text equals the first server's in every round that has a ratio */
} figure;

figure figure_of(const comparison *run, measure which, int test, int server);
/* Whether the reports have a row for this measure and test, which they do once a server has had a
 * turn at it. */
bool figure_is_due(const comparison *run, measure which, int test);
bool measure_is_due(const comparison *run, measure which);

typedef struct {
    char text[32];
} amount_text;

/* "41.2 tokens/s", "230 ms", "1.2 GB" */
amount_text amount_in_words(measure which, double value);

#define TABLE_KEY                                                                                  \
    "Spread is the range over the median. Ratios are to the first server within each "             \
    "round, and above 1 is better."

/* Writes one table row in a report's format, and escapes the cells. */
typedef void row_writer(buffer *out, const char *const *cells, int count, bool heading);
void write_setup_rows(buffer *out, const comparison *run, row_writer *write);
void write_figure_rows(buffer *out, const comparison *run, measure which, row_writer *write);
/* Writes plain sentences that say when, where and how the figures were measured. */
void write_conditions(buffer *out, const comparison *run);
