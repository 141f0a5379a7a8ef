/* Putting a model's files to use. */
#pragma once

#include "text/tokenizer/tokenizer.h"

/* Opens it as far as it will go. The first model of each shape also loads and writes a few tokens;
 * a drafter does so beside tiny models. */
void try_model(const char *path, const char *quant);
/* Encodes and decodes the text, and lays the vocabulary out for grammars. */
void try_tokenizer(const tokenizer *vocabulary, slice text);

/* The tokenizer of a model that must load. */
tokenizer *tokenizer_of(const char *path);
/* Sums up a reply's tokens and logprobs; 0 if the request fails. */
uint64_t reply_sum(bough_engine *engine, const bough_token *prompt, size_t count);
