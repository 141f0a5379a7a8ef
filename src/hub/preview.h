/* Opening a model whose weights are still on the hub, from just their headers. */
#pragma once

#include "hub/remote.h"

/* Fails where loading the model would, before it reads a weight: for an unknown architecture,
 * tensor or type and, unless the request only pulls, for want of memory. `name` is the first GGUF
 * file, or empty for safetensors, whose small files must be in the snapshot. Where the server does
 * not serve ranges, it passes. */
bool hub_preview(const hub_source *source, const char *name, const char *quant,
                 const hub_request *request, bough_error *error);
