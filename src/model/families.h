/* One function for each family; model.c maps architecture names to them. */
#pragma once

#include "model/builder.h"

void build_llama(builder *build);
void build_qwen3(builder *build);
