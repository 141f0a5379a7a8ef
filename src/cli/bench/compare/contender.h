/* One of the servers under comparison: getting it ready, asking it, and describing it. */
#pragma once

#include "cli/bench/compare/client.h"
#include "cli/bench/compare/process.h"

enum { MAX_NAME_BYTES = 32 };

typedef enum {
    FACT_VERSION,
    FACT_MODEL,
    FACT_WEIGHTS,
    FACT_KV_TYPE,
    FACT_DRAFTER,
    FACT_DEVICE,
    FACT_COMMAND,
    FACT_NOTE,
    FACTS
} fact;

typedef struct {
    const char *key, *title;
} fact_name;
extern const fact_name FACT_NAMES[FACTS];

typedef struct {
    char name[MAX_NAME_BYTES + 1];
    endpoint address;
    const char *command, *model, *note; /* as given, or NULL */
    pid_t pid;                          /* as given, or 0 */

    child started;
    bool strict;         /* it refuses fields that OpenAI's API lacks */
    buffer facts[FACTS]; /* untrusted; empty where unknown */
} contender;

typedef struct {
    buffer messages; /* JSON */
    int max_tokens, seed;
    double temperature;
    /* Wishes that a strict server does not get, and others may ignore. */
    bool ignore_eos, uncached;
} question;

/* Starts it if it has a command, waits while it loads, and has it write a few tokens, so that no
 * timed reply pays for first touches. Call contender_rest afterwards, on failure too. */
bool contender_wake(contender *self, int context, const char *log, bough_error *error);
/* As client_chat. Frees the questions' messages. */
bool contender_ask(const contender *self, question *questions, int count, stream *out,
                   bough_error *error);
/* Bytes since it was woken; 0 if unknown. */
uint64_t contender_peak_memory(const contender *self);
/* Stops it if it was started. */
void contender_rest(contender *self);
void contender_free(contender *self);
