/* Measures a model's perplexity on a text, and its KL divergence from a reference model. The method
 * is llama-perplexity's, so the figures are comparable: the text is cut into chunks, each chunk
 * starts with an empty context (and with BOS, if the model uses one), and only the predictions made
 * from its second half are scored. */
#pragma once

#include "base/buffer.h"

enum { PERPLEXITY_CHUNK = 512, PERPLEXITY_MIN_CHUNK = 8 };

typedef struct {
    double value, error; /* a mean and its standard error */
} estimate;

typedef struct {
    bough_model *model, *reference; /* neither may have an engine; the reference may be NULL */
    int chunk; /* in tokens; 0: PERPLEXITY_CHUNK, or the context if that is shorter */
    void (*progress)(size_t done, size_t chunks); /* after each chunk; may be NULL */
} perplexity_options;

typedef struct {
    int chunk;
    size_t chunks, scored;
    estimate perplexity;
    /* With a reference: */
    estimate reference_perplexity;
    estimate divergence; /* KL(reference || model), in nats */
    estimate agreement;  /* how often both have the same likeliest token */
} perplexity_result;

bool perplexity_measure(const perplexity_options *options, slice text, perplexity_result *out,
                        bough_error *error);
