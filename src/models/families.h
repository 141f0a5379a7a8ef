/* One function for each family; model.c maps architecture names to them. */
#pragma once

#include "models/blocks.h"

void build_bert(builder *build);
void build_llama(builder *build);
void build_qwen3(builder *build);
void build_qwen35(builder *build);
void build_muse_glimmer(builder *build);

/* Drafters */
void build_qwen35_mtp(builder *build);
void build_dflash(builder *build);

/* Vision towers */
void build_qwen35_tower(builder *build);
void build_minicpm_tower(builder *build);
void build_muse_glimmer_tower(builder *build);
