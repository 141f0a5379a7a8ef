/* One function for each family; model.c maps architecture names to them. */
#pragma once

#include "models/blocks.h"

/* Vision towers */
void build_qwen35_tower(builder *build);
void build_minicpm_tower(builder *build);
void build_muse_glimmer_tower(builder *build);
