/* The settings that only BERT has, and what sentence-transformers keeps beside config.json. */
#pragma once

#include "checkpoint/config/config.h"
#include "checkpoint/config/settings.h"

/* Call it after the model's sizes have been read. */
bool bert_read_settings(const settings *from, model_config *config, bough_error *error);
/* Reads the pooling mode and the longest input. Errors name the file. */
bool bert_read_folder(const char *folder, model_config *config, bough_error *error);
