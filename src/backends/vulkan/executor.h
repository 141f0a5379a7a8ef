/* The Vulkan back end's state, shared by the files that record its steps. */
#pragma once

#include "backends/vulkan/products.h"
#include "backends/vulkan/tables.h"

enum {
    VIEWS = 2,        /* of the keys: all of them, or a sliding window */
    LOGITS_ROWS = 64, /* that the device holds at once */
    RECORDINGS = 128,
    WORKGROUP = 128, /* the most that every device allows */
};

typedef enum { PART_BODY, PART_TAIL, PART_COMMIT } pass_part;

/* All that a recording depends on. A pass is a body and, from its STEP_SELECT on, a tail. */
typedef struct {
    int part, kind, rows;
    int table_bytes, runs;
    int features, embeddings; /* whether any row brings them */
    int tile, stores_at_once; /* see attend.h */
    int spans[VIEWS];         /* no sequence sees more */
    int moves;                /* whether a tail moves rows, or a commit keys */
} pass_shape;

typedef struct {
    pass_shape shape;
    gpu_commands *commands;
    uint64_t last_use;
} recording;

/* Memory of a fixed size, after the plan's buffers. */
enum { SCRATCH_ATTEND = BUFFER_COUNT, SCRATCH_ENTRIES, SCRATCHES };

/* Memory that grows to the most that a pass has needed. The first two are the device's. */
typedef enum {
    ROOM_TABLES,
    ROOM_TAPE,
    ROOM_SENT, /* the tables, or a commit's row, on their way to the device */
    ROOM_FEATURES,
    ROOM_EMBEDDINGS,
    ROOM_LOGITS,
    ROOM_HIDDEN_STATES,
    ROOMS
} room_id;

/* What an encoder holds of a job. Queries, keys and values are kept. */
enum {
    JOB_RESIDUAL,
    JOB_KEPT,
    JOB_ROTATIONS = JOB_KEPT + 3,
    JOB_VIEWS,
    JOB_PARTS = JOB_VIEWS + MAX_VIEWS
};

typedef struct {
    gpu_arena arena;
    gpu_span parts[JOB_PARTS];
    int rows; /* that it has room for */
} job_memory;

typedef struct {
    backend base;
    char name[24];
    const plan *model;
    gpu *device;
    bool borrows_device;
    products *weights;
    int tokens; /* in the table of STEP_EMBED */
    device_pool pages, states;

    gpu_arena arena;
    gpu_span scratch[SCRATCHES];
    gpu_arena room_arenas[ROOMS];
    gpu_span rooms[ROOMS];
    job_memory job;

    pass_tables tables; /* of the last pass */
    recording recordings[RECORDINGS];
    uint64_t uses;
} gpu_executor;

static inline gpu_address table_of(const gpu_executor *self, weight_id id) {
    return products_table(self->weights, id);
}

static inline uint32_t subgroup_of(const gpu_executor *self) {
    return (uint32_t)gpu_describe(self->device)->about.subgroup_size;
}

static inline int power_of_two_from(int least) {
    int power = 1;
    while (power < least) power *= 2;
    return power;
}
