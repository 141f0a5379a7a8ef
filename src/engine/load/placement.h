/* Decides which device takes which layers, from their memory needs, before any weight is read. */
#pragma once

#include "backends/choice.h"
#include "backends/split/split.h"
#include "engine/memory/budget.h"

/* Unless the user asks for a context, room is left for this many tokens before layers spill to the
 * next device. */
enum { PLACED_CONTEXT = 16384 };

typedef struct {
    const plan *steps;
    int context; /* the model's own */
    bough_engine_options asked;
    uint64_t free_memory; /* the host's */
    /* The drafter and the encoders go on the device that has the model's head. */
    const plan *draft_steps;
    memory_needs (*draft_needs)(const device_info *device,
                                const plan *steps); /* NULL: no drafter */
    uint64_t encoder_bytes;
} placement_job;

/* What a GPU is to hold, apart from encoders. A GPU that is listed twice has only one entry. */
typedef struct {
    const device_info *device;
    budget needs;
} gpu_load;

typedef struct placement {
    device_choice choice;
    split_share shares[MAX_DEVICES]; /* the devices in use, from the head down */
    int share_count;
    gpu_load gpus[MAX_DEVICES];
    int gpu_count;
    int context; /* the context that the placement leaves room for */
} placement;

/* Fills in all but `choice`. Fails, with a breakdown of the memory, if an engine could not
 * start. */
bool placement_make(placement *self, const placement_job *job, bough_error *error);
/* Does the same, and loads the weights. An automatic choice drops any GPU that fails its self-check
 * or the load, and tries again. */
backend *placement_open(placement *self, const placement_job *job, const device_settings *settings,
                        bough_error *error);

/* A hash of the GPUs, their drivers and the shaders, on which the arithmetic depends. */
uint64_t placement_fingerprint(const placement *self);
/* Whether any of the KV lies in memory that the host shares. */
bool placement_pages_on_host(const placement *self);
