/* Keeps the choices of a model's tuner in a folder, for its next start on the same processor and
 * threads. No engine may be running on the model. Failures are ignored: they cost only a search. */
#pragma once

#include "bough.h"

void kept_tuning_restore(const bough_model *model, const char *folder);
void kept_tuning_save(const bough_model *model, const char *folder);
