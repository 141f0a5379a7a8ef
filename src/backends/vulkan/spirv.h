/* A driver may fuse, split and reorder float operations, and differently in each pipeline, unless
 * they are marked NoContraction. GLSL's `precise` marks no fma() and is easily forgotten, so every
 * operation of every shader is marked here. */
#pragma once

#include "base/embedded.h"

extern const embedded_file SHADER_FILES[];

/* Appends a copy of one of the program's SPIR-V modules, with every float operation marked. */
void spirv_make_exact(slice module, buffer *out);
