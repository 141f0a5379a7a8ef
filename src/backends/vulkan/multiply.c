#include "backends/vulkan/multiply.h"

enum {
    MOST_UNTILED_ROWS = 32, /* up to this many rows, tiles would leave most of a device idle */
    TILE_THREADS = 128,
    ROOMY_BYTES = 32768, /* of shared memory; with less, there are four slices and no tiles */
};

/* By constant_id. */
enum { THREADS, SLICES, FIRST_FORMAT, CODEBOOK_WORDS = FIRST_FORMAT + MAX_PRODUCTS, UNROLLED };

typedef struct {
    gpu_address matrices[MAX_PRODUCTS], outs[MAX_PRODUCTS];
    uint32_t strips[MAX_PRODUCTS];
    gpu_address operand, finishes, tiles;
    uint32_t columns, rows, first_strip, formats, sequence, sharing;
} product_push;

_Static_assert(sizeof(product_push) == GPU_PUSH_BYTES && sizeof(finish) == 80,
               "product.glsl has the same layouts");

static bool is_roomy(const gpu *device) {
    return gpu_describe(device)->about.shared_bytes >= ROOMY_BYTES;
}

static int slices_of(const gpu *device) {
    return is_roomy(device) && gpu_describe(device)->invocations >= 8 * STRIP_OUTPUTS ? 8 : 4;
}

bool multiply_in_tiles(const gpu *device, int rows) {
    return rows > MOST_UNTILED_ROWS && is_roomy(device);
}

int multiply_height(const gpu *device, bool tiled) { return tiled ? TILE_SIDE : slices_of(device); }

static gpu_kernel kernel_for(const gpu *device, bool tiled) {
    static const char *const NAMES[2][2] = {{"product_rows", "product_rows_dot"},
                                            {"product_tiles", "product_tiles_dot"}};
    uint32_t slices = (uint32_t)slices_of(device);
    const gpu_info *about = &gpu_describe(device)->about;
    /* Unrolling hides the latency of shared memory. A software driver has no such latency, and
     * compiles slowly. */
    return (gpu_kernel){NAMES[tiled][about->integer_dot],
                        {[THREADS] = tiled ? TILE_THREADS : slices * STRIP_OUTPUTS,
                         [SLICES] = slices,
                         [CODEBOOK_WORDS] = 1,
                         [UNROLLED] = about->kind == GPU_SOFTWARE ? 1 : 4}};
}

/* Matrices of one type share their shader code, so that a model needs few pipelines. */
static uint32_t add_format(gpu_kernel *kernel, weight_type type) {
    uint32_t *formats = kernel->constants + FIRST_FORMAT, format = packing_format(type), place = 0;
    while (formats[place] && formats[place] != format) place++;
    formats[place] = format;
    uint32_t *words = &kernel->constants[CODEBOOK_WORDS];
    *words = MAX(*words, (uint32_t)packing_codebook_words(type));
    return place;
}

/* Records one dispatch, for each matrix's run of strips from `first`. Returns the number of strips
 * in the first matrix's run. */
static int record_runs(const gpu *device, gpu_commands *commands, const multiplication *work,
                       int first) {
    const device_weight *leader = work->matrices[0];
    product_push push = {.operand = work->operand,
                         .finishes = work->finishes,
                         .tiles = work->tiles,
                         .columns = (uint32_t)leader->columns,
                         .rows = (uint32_t)work->rows,
                         .first_strip = (uint32_t)first,
                         .sequence = work->gated ? 2 : 1,
                         .sharing = (uint32_t)MAX(work->sharing, 1)};
    gpu_launch launch = {kernel_for(device, work->tiled), &push, sizeof push};
    for (int i = 0; i < work->count; i++) {
        strip_run run = device_strips_from(work->matrices[i], first);
        push.matrices[i] = run.address;
        push.outs[i] = work->outs[i];
        push.strips[i] = (uint32_t)run.count;
        push.formats |= add_format(&launch.kernel, work->matrices[i]->type) << 2 * i;
    }
    if (work->gated) push.strips[0] = MIN(push.strips[0], push.strips[1]);

    uint32_t width = work->tiled ? TILE_SIDE : STRIP_OUTPUTS;
    int height = multiply_height(device, work->tiled);
    launch.groups[0] = (uint32_t)(work->tiles ? work->tile_count : DIVIDE_UP(work->rows, height));
    for (int i = 0; i < (work->gated ? 1 : work->count); i++)
        launch.groups[1] +=
            DIVIDE_UP(work->tiles ? (uint32_t)leader->rows : push.strips[i] * STRIP_OUTPUTS, width);
    launch.cost = (uint64_t)launch.groups[1] * width * push.sequence * push.columns * push.rows;
    gpu_dispatch(commands, &launch);
    return (int)push.strips[0];
}

static bool fits_one_dispatch(const gpu *device, const multiplication *work) {
    uint32_t strips = 0;
    for (int i = 0; i < work->count; i++) {
        const device_weight *matrix = work->matrices[i];
        if (device_strips_from(matrix, 0).count < matrix->strips) return false;
        strips += (uint32_t)matrix->strips;
    }
    return strips <= gpu_describe(device)->groups[1];
}

static void record_all_runs(const gpu *device, gpu_commands *commands, const multiplication *work) {
    for (int first = 0; first < work->matrices[0]->strips;)
        first += record_runs(device, commands, work, first);
}

void multiply_record(const gpu *device, gpu_commands *commands, const multiplication *work) {
    if (work->gated || fits_one_dispatch(device, work)) {
        record_all_runs(device, commands, work);
        return;
    }
    for (int i = 0; i < work->count; i++) {
        multiplication alone = *work;
        alone.count = 1;
        alone.matrices[0] = work->matrices[i];
        alone.outs[0] = work->outs[i];
        alone.finishes += i * sizeof(finish);
        record_all_runs(device, commands, &alone);
    }
}
