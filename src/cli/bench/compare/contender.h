/* One of the servers under comparison: starts it, sends it requests, and collects its setup for the
 * reports. */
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
    /* Extensions to OpenAI's API. They are not sent to a strict server, and others may ignore
     * them. */
    bool ignore_eos, uncached;
} question;

/* Starts the server if it has a command, waits while it loads, and sends a short warm-up request so
 * that no timed reply pays for first-use costs. Call contender_rest afterwards, on failure too. */
bool contender_wake(contender *self, int context, const char *log, bough_error *error);
/* As client_chat. Frees the questions' messages. */
bool contender_ask(const contender *self, question *questions, int count, stream *out,
                   bough_error *error);
/* The peak resident memory since contender_wake, in bytes; 0 if unknown. */
uint64_t contender_peak_memory(const contender *self);
/* Stops the server if contender_wake started it. */
void contender_rest(contender *self);
void contender_free(contender *self);
