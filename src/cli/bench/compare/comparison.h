/* The tests and results of `bough bench --compare`. A comparison is a list of tests. Each test is
 * run for several rounds, and in a round every server has one turn at it. A turn yields a value for
 * each measure of its test. */
#pragma once

#include "base/folder.h"
#include "cli/bench/compare/contender.h"
#include "cli/bench/compare/prompts.h"
#include "cli/bench/workload.h"
#include "cli/options.h"

enum {
    MAX_SERVERS = MAX_LISTED,
    MAX_CONTEXTS = 16,
    MAX_TESTS = MAX_CONTEXTS + 2 * MAX_WORKLOADS + 1,
    REMARK_BYTES = 400
};

typedef enum { TEST_CONTEXT, TEST_WORKLOAD, TEST_CONCURRENT } test_kind;

typedef struct {
    test_kind kind;
    char label[48];
    int context; /* tokens in each prompt; unused for a workload */
    workload chosen;
    double temperature;
} server_test;

typedef enum {
    MEASURE_PREFILL,
    MEASURE_DECODE,
    MEASURE_FIRST_TOKEN,
    MEASURE_FOLLOW_UP,
    MEASURE_MEMORY,
    MEASURE_DRAFTING,
    MEASURE_THROUGHPUT,
    MEASURE_LAST_START,
    MEASURES
} measure;

typedef struct {
    bool taken, failed;
    double values[MEASURES];              /* 0 where there is none */
    char remarks[MEASURES][REMARK_BYTES]; /* why a value is missing or doubtful */
    /* These describe the turn's first request. */
    int prompt_tokens, reply_tokens, drafted, accepted;
    uint64_t text_hash;
} turn;

typedef struct {
    contender servers[MAX_SERVERS];
    server_test tests[MAX_TESTS];
    int server_count, test_count, rounds, max_tokens, concurrent;
    char folder[PATH_BYTES], log[PATH_BYTES];

    char date[32];
    buffer machine;
    uint32_t first_sentence; /* the number at which this run's filler sentences start */
    prompt_scale scale;
    turn *turns; /* [test][round][server] */
    buffer raw;  /* the turns so far, as the items of a JSON array */
} comparison;

static inline turn *turn_at(const comparison *self, int test, int round, int server) {
    return &self->turns[(test * self->rounds + round) * self->server_count + server];
}

/* Runs the comparison, and rewrites the reports after every turn. Fails at once if a server does
 * not answer the first check. After any later failure it continues, and fails at the end. */
bool comparison_run(comparison *self, bough_error *error);
void comparison_free(comparison *self);
