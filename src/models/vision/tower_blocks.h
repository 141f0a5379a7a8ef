/* The parts that vision towers share, and all else that a tower's file needs. */
#pragma once

#include "checkpoint/config/config.h"
#include "checkpoint/tower/tower_config.h"
#include "models/encoders/encoder_blocks.h"
#include "models/vision/image_rules.h"
#include "models/vision/patches.h"

/* Declares the plan's shapes, and emits x += patch_embd(pixels); x starts as the learned positions.
 */
void emit_patches(builder *build);

/* x += attend(ln1(x)), then x += ffn_down(gelu(ffn_up(ln2(x)))), with the weights of `layer` */
void emit_tower_layer(builder *build, int layer, encoder_attend_step attention, float epsilon);

/* x = layer_norm(x) */
void emit_norm_in_place(builder *build, const char *name, float epsilon);

/* The tower's output is down(gelu(up(MERGED))). */
void emit_adapter(builder *build, const char *up, const char *down);
