/* The parts that vision towers share. */
#pragma once

#include "models/encoders/encoder_blocks.h"
#include "models/vision/patches.h"

/* Declares the plan's shapes, and emits x += patch(pixels); x starts as the learned positions. */
void emit_patches(builder *build);

/* x += attend(ln1(x)), then x += ffn_down(gelu(ffn_up(ln2(x)))), with the weights of `layer` */
void emit_tower_layer(builder *build, int layer, encoder_attend_step attention, float epsilon);

/* x = layer_norm(x) */
void emit_norm_in_place(builder *build, const char *name, float epsilon);

/* The tower's output is adapter.down(gelu(adapter.up(MERGED))). */
void emit_adapter(builder *build);
