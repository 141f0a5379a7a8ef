/* The Vulkan back end's state, shared by the files that record its steps. */
#pragma once

#include "backends/vulkan/products.h"
#include "backends/vulkan/tables.h"

enum {
    LOGITS_ROWS = 64, /* rows of logits that the device holds at once */
    RECORDINGS = 128,
    WORKGROUP = 128, /* the most that every device allows */
};

typedef enum { PART_BODY, PART_TAIL, PART_COMMIT } pass_part;

/* How a pass's attention is divided for one KV group; see attend.h. */
typedef struct {
    int tile, stores_at_once;
    int spans; /* an upper bound on the spans that a sequence attends to */
} group_shape;

/* The key for recorded commands: all that they depend on. A pass has a body and, from its
 * STEP_SELECT on, a tail. */
typedef struct {
    int part, kind, rows;
    int table_bytes, runs;
    int features, embeddings; /* whether any row has them */
    group_shape groups[MAX_KV_GROUPS];
    int moves; /* whether a tail moves rows, or a commit moves KV */
} pass_shape;

typedef struct {
    pass_shape shape;
    gpu_commands *commands;
    uint64_t last_use;
} recording;

/* Scratch memory of a fixed size, numbered after the plan's buffers. */
enum { SCRATCH_ATTEND = BUFFER_COUNT, SCRATCH_ENTRIES, SCRATCHES };

/* A room is a buffer that grows to the most that any pass has needed. The first two are in
 * device-local memory. */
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

/* The parts of an encoder job's memory. JOB_KEPT is three: queries, keys and values. */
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
    int rows; /* the rows that it has room for */
} job_memory;

typedef struct {
    backend base;
    char name[24];
    const plan *model;
    gpu *device;
    bool borrows_device;
    products *weights;
    int tokens; /* rows of STEP_EMBED's embedding table */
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
