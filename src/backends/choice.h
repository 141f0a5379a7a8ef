/* From the words of the `device` and `gpu_layers` options to the devices that may take layers. */
#pragma once

#include "backends/device.h"

enum {
    LAYERS_THAT_FIT = -1,
    GPU_MARGIN_BYTES = 256 << 20, /* left to the driver, and for the desktop to grow into */
};

typedef struct {
    const char *device, *gpu_layers;                 /* as in bough_model_options */
    void (*list_gpus)(device_list *, bough_error *); /* NULL: the machine's */
} device_wish;

typedef struct {
    /* The best first: it takes the last layers, the head, and whatever runs beside the model. */
    device_info items[MAX_DEVICES];
    int count;
    bool proportioned;
    double proportions[MAX_DEVICES];
    int gpu_layers; /* LAYERS_THAT_FIT, or at least 1: only the last item is then the CPU */
    bool automatic; /* nobody named the devices: the CPU is last, and a GPU may be given up */
    /* Why "auto" passed over a GPU, or with BOUGH_NOT_FOUND, why there is none. */
    bough_error note;
} device_choice;

/* Vulkan is not touched unless a GPU may be chosen. */
bool device_choose(const device_wish *wish, device_choice *out, bough_error *error);
/* Takes a GPU out of an automatic choice, and notes why. */
void device_give_up(device_choice *choice, int item, const bough_error *why);

/* Bytes that a model could have. Memory that a GPU shares with the host is counted once. */
typedef struct {
    uint64_t on_gpus, in_all;
} device_memory;

device_memory device_memory_of(const device_choice *choice, uint64_t free_on_host);
