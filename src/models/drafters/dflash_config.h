/* The settings of block drafters, which each training library spells in its own way. The first
 * three functions are those that checkpoint/family.h describes. */
#pragma once

#include "checkpoint/family.h"

bool dflash_recognise(const json *root, settings *backbone);
bool dflash_check_class(const json *root, bough_error *error);
bool dflash_read_config(const config_source *source, model_config *config, model_layout *layout,
                        bough_error *error);

/* Fills in what a drafter's GGUF leaves unsaid and the family of its target tells. */
void dflash_fit_target(model_config *config, const model_family *target);
