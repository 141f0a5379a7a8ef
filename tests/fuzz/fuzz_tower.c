/* A vision tower's files, beside each of the tiny models: an mmproj's header; or a folder's
 * config.json and its processor's config. A tower that opens is shown a small image. */
#include "backends/cpu/cpu.h"
#include "base/memory.h"
#include "engine/encoders/encoder.h"
#include "harness.h"
#include "models.h"
#include "models/model.h"
#include "models/registry.h"
#include "models/vision/patches.h"

#include <unistd.h>

enum { MOST_PATCHES = 360, LONGEST_SIDE = 64, MOST_ROWS = 5000 };

#define MODEL(name)                                                                                \
    { TEST_DATA "/vision/" name ".gguf", TEST_DATA "/vision/" name "/model.safetensors" }

static struct {
    const char *path, *weights;
    checkpoint *files;
    tokenizer *vocabulary;
    plan steps;
    backend *device;
} models[] = {MODEL("qwen35"), MODEL("minicpm"), MODEL("muse"), MODEL("smolvlm")};

static void start(void) {
    bough_error error;
    for (size_t i = 0; i < COUNT_OF(models); i++) {
        models[i].vocabulary = tokenizer_of(models[i].path);
        models[i].files = checkpoint_open(&FAMILIES, models[i].path, NULL, &error);
        require(models[i].files && model_build_plan(models[i].files, &models[i].steps, &error),
                &error);
        models[i].device = cpu_open(&models[i].steps, NULL, 1, &error);
        require(models[i].device, &error);
    }
}

static void encode(const vision *processor, encoder *vision_tower, image_size size, size_t width) {
    static const uint8_t black[LONGEST_SIDE * LONGEST_SIDE * 3];
    bough_error error;
    image_extent extent;
    if (!vision_measure(processor, size, &extent, &error) || extent.patches > MOST_PATCHES) return;
    image_job *job = vision_prepare(processor, black, size, &error);
    float *out = memory_array((size_t)extent.rows, width * sizeof *out, &error);
    require(job && out, &error);
    encoding work = {vision_tower, image_job_shape(job), image_job_write, job, out};
    while (encoding_advance(&work, 1)) continue;
    vision_finish(processor, out, extent.rows);
    image_job_free(job);
    free(out);
}

/* Encoding is slow, so one input in eight gets that far. */
static void try_tower(const checkpoint *files, size_t model, const char *mmproj, uint64_t seed) {
    bough_error error = {0};
    vision *processor = vision_open(files, models[model].vocabulary, mmproj, &error);
    if (!processor) {
        check_refusal(&error);
        return;
    }
    image_size size = {1 + (seed >> 8) % LONGEST_SIDE, 1 + (seed >> 16) % LONGEST_SIDE};
    const image_size sizes[] = {size, {1 + (seed >> 24) % 8192, 1 + (seed >> 40) % 8192}};
    const bough_token prompt[] = {5, vision_placeholder(processor), 6,
                                  vision_placeholder(processor)};
    prompt_layout layout;
    if (vision_lay_out(processor, prompt, COUNT_OF(prompt), sizes, 2, MOST_ROWS, &layout, &error))
        free(layout.rows);
    encoder vision_tower = {.host = models[model].device};
    if (model_build_tower(processor, &vision_tower.steps, &error) && seed / 2 % 8 == 0)
        encode(processor, &vision_tower, size, (size_t)checkpoint_config(files)->hidden);
    encoder_close(&vision_tower);
    model_free_plan(&vision_tower.steps);
    vision_close(processor);
}

static void try_folder(slice input) {
    uint64_t seed = seed_of(input);
    size_t model = next_byte(&input) % COUNT_OF(models);
    write_file("config.json", next_part(&input), 0);
    write_file("preprocessor_config.json", next_part(&input), 0);
    write_file("processor_config.json", input, 0);
    unlink("model.safetensors");
    INVARIANT(symlink(models[model].weights, "model.safetensors") == 0);
    bough_error error;
    checkpoint *files = checkpoint_open(&FAMILIES, ".", NULL, &error);
    if (files && checkpoint_has_tower(files)) try_tower(files, model, NULL, seed);
    checkpoint_close(files);
}

static void run(slice input) {
    if (!slice_starts_with(input, "GGUF")) {
        try_folder(input);
        return;
    }
    write_file("mmproj.gguf", input, 4 << 20);
    for (size_t i = 0; i < COUNT_OF(models); i++)
        try_tower(models[i].files, i, "mmproj.gguf", seed_of(input));
}

static size_t mutate(char *data, size_t length, size_t room, uint64_t *random) {
    return (data[0] == 'G' ? mutate_gguf : mutate_json)(data, length, room, random);
}

const fuzz_target TARGET = {start, run, mutate};
