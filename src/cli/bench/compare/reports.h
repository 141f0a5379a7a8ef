/* The report files of a comparison. Each can be written at any point of the run. */
#pragma once

#include "cli/bench/compare/comparison.h"

void report_json(buffer *out, const comparison *run);
void report_markdown(buffer *out, const comparison *run);
/* One page, with no script and nothing to fetch. */
void report_html(buffer *out, const comparison *run);

/* Adds a finished turn and its requests to run->raw, for report_json. */
void report_turn(comparison *run, int test, int round, int server, const stream *replies,
                 int count);
