/* The model options and the loading code that all subcommands that run a model share. */
#pragma once

#include "cli/options.h"
#include "hub/hub.h"

/* The entries of an option table that fill a bough_model_options; `path` and `draft` take any model
 * name. */
/* clang-format off */
#define MODEL_OPTIONS(wanted)                                                                      \
    {"--model", "-m", "M", "ALIAS[:QUANT], OWNER/REPO[:QUANT], a GGUF file or a folder",           \
     .text = &(wanted).path},                                                                      \
    {"--quant", NULL, "Q", "quantise float weights at load: q8_0, q6_k, q5_k, q4_k or q4_0",       \
     .text = &(wanted).quant},                                                                     \
    {"--threads", "-t", "N", "compute threads (default: one for each usable core)",                \
     .integer = &(wanted).threads, .low = 1, .high = 1024},                                        \
    {"--device", NULL, "D", "auto, cpu, cpu:SET, vulkan:N, or a list such as vulkan:0=3,cpu=1",    \
     .text = &(wanted).device},                                                                    \
    {"--gpu-layers", "-ngl", "N", "layers on GPUs: auto (those that fit), all or a number",        \
     .text = &(wanted).gpu_layers},                                                                \
    {"--kv-type", NULL, "T", "KV cache type: auto (default), f16, q8_0 or q4_0",                   \
     .text = &(wanted).kv_type},                                                                   \
    {"--cache-type-k", "-ctk", "T", "KV cache type for keys only", .text = &(wanted).key_type},    \
    {"--cache-type-v", "-ctv", "T", "KV cache type for values only",                               \
     .text = &(wanted).value_type}
#define DRAFT_OPTION(wanted)                                                                       \
    {"--draft", "-md", "D",                                                                        \
     "the drafter for speculative decoding: auto (default), off, lookup, mtp or a model",          \
     .text = &(wanted).draft}
#define MMPROJ_OPTION(wanted)                                                                      \
    {"--mmproj", NULL, "FILE", "the vision tower's GGUF, or off (default: the model's own)",       \
     .text = &(wanted).mmproj}
/* clang-format on */

/* Calls hub_resolve with the free memory of the devices that the model will run on, and reports its
 * choice and progress on standard error. */
bool cli_resolve(const char *model, hub_request request, hub_model *found, bough_error *error);

typedef struct {
    hub_model model;
    hub_model drafter; /* empty unless a drafter was loaded from files of its own */
} found_models;

/* Downloads the model and its drafter if needed, and opens them. A failure of a drafter that the
 * user did not name is only a warning. The caller frees *found, on failure too. */
bough_model *cli_load(const bough_model_options *wanted, found_models *found, bough_error *error);
/* Closes such a model, or NULL, and keeps its tuning for the next start. */
void cli_close(bough_model *model);
void found_models_free(found_models *found);
