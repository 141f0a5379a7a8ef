/* Checks that a model will load before its weights are downloaded, by fetching only the files'
 * headers. */
#pragma once

#include "hub/remote.h"

/* Fails wherever loading the model would fail before it reads a weight: on an unknown architecture,
 * tensor or type and, unless the request is only a pull, on too little memory. `name` is the first
 * GGUF file, or empty for safetensors, whose small files must already be in the snapshot. If the
 * server does not support range requests, the check passes. */
bool hub_preview(const hub_source *source, const char *name, const char *quant,
                 const hub_request *request, bough_error *error);
