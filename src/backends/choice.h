/* Turns the `device` and `gpu_layers` options into the list of devices that may take layers. */
#pragma once

#include "backends/device.h"

enum {
    LAYERS_THAT_FIT = -1,
    GPU_MARGIN_BYTES = 256 << 20, /* left to the driver, and for the desktop to grow into */
};

typedef struct {
    const char *device, *gpu_layers;                 /* as in bough_model_options */
    void (*list_gpus)(device_list *, bough_error *); /* NULL lists the machine's own */
} device_wish;

typedef struct {
    /* The best device comes first. It takes the last layers, the output head, the drafter and the
     * encoders. */
    device_info items[MAX_DEVICES];
    int count;
    bool proportioned;
    double proportions[MAX_DEVICES];
    /* LAYERS_THAT_FIT, or at least 1. With a number, the last item is the only CPU. */
    int gpu_layers;
    /* The user named no devices. The CPU is then last, and a GPU may be dropped from the list. */
    bool automatic;
    /* Says why "auto" skipped a GPU, or, with BOUGH_NOT_FOUND, why it found none. */
    bough_error note;
} device_choice;

/* Vulkan is not touched unless a GPU may be chosen. */
bool device_choose(const device_wish *wish, device_choice *out, bough_error *error);
/* Removes a GPU from an automatic choice, and records the reason in `note`. */
void device_give_up(device_choice *choice, int item, const bough_error *why);

/* The bytes available to a model. Memory that a GPU shares with the host is counted once. */
typedef struct {
    uint64_t on_gpus, in_all;
} device_memory;

device_memory device_memory_of(const device_choice *choice, uint64_t free_on_host);
