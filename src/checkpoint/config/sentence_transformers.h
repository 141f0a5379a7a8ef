/* What sentence-transformers keeps beside an embedding model's config.json. */
#pragma once

#include "checkpoint/config/config.h"

enum { LEAST_POSITIONS = 2 };

/* Reads the pooling mode and the longest input. Errors name the file. */
bool sentence_transformers_read(const char *folder, model_config *config, bough_error *error);
