/* Opening an embedding model. */
#include "engine/embeddings/embedder.h"

#include "backends/choice.h"
#include "base/machine.h"
#include "base/memory.h"
#include "base/units.h"
#include "engine/load/placement.h"
#include "models/model.h"
#include "models/registry.h"

static bool load_table(const plan *steps, weight_id id, host_table *out, bough_error *error) {
    const tensor *source = steps->weights[id - 1].source;
    out->type = source->type;
    out->data = NEW_ARRAY(
        uint8_t, (size_t)source->rows * type_bytes(source->type, (size_t)source->columns), error);
    return out->data && tensor_read(source, 0, source->rows, out->data, error);
}

static void add_row(const host_table *table, int row, int width, float *out) {
    const uint8_t *data = table->data + (size_t)row * type_bytes(table->type, (size_t)width);
    for (int at = 0; at < width; at += MAX_BLOCK_VALUES) {
        float values[MAX_BLOCK_VALUES];
        int count = MIN(MAX_BLOCK_VALUES, width - at);
        blocks_decode(table->type, data + type_bytes(table->type, (size_t)at), (size_t)count,
                      values);
        for (int i = 0; i < count; i++) out[at + i] += values[i];
    }
}

/* NOLINTNEXTLINE(readability-non-const-parameter): it is an input_writer */
bool embedder_write_rows(void *context, int first, int count, float *residual, float *features,
                         bough_error *error) {
    (void)features;
    (void)error;
    const text_rows *job = context;
    const bough_embedder *self = job->owner;
    int width = self->info.dimensions;
    memset(residual, 0, (size_t)count * width * sizeof *residual);
    for (int row = first; row < first + count; row++, residual += width) {
        add_row(&self->tokens, job->tokens[row], width, residual);
        add_row(&self->types, 0, width, residual);
        add_row(&self->positions, row - job->texts[row].from, width, residual);
    }
    return true;
}

/* Runs one token through the encoder, so that every weight is read, and a bad file is refused, at
 * load time. */
static bool warm_up(bough_embedder *self, bough_error *error) {
    const row_range text = {0, 1};
    text_rows rows = {self, &(bough_token){0}, &text};
    encoding job = {&self->network,
                    {1, {&text}},
                    embedder_write_rows,
                    &rows,
                    NEW_ARRAY(float, (size_t)self->info.dimensions, error)};
    if (!job.out) return false;
    while (encoding_advance(&job, LONE_SLICE_SECONDS)) continue;
    free(job.out);
    if (job.error.status) *error = job.error;
    return !job.error.status;
}

static bool check_memory(const bough_embedder *self, uint64_t allowed, bough_error *error) {
    uint64_t free_memory = machine_free_memory();
    bool capped = allowed && allowed < free_memory;
    uint64_t room = capped ? allowed : free_memory;
    return self->budget_bytes <= room ||
           FAIL(error, BOUGH_NO_MEMORY, "the embedding model needs %s of memory, but only %s is %s",
                size_in_words(self->budget_bytes).text, size_in_words(room).text,
                capped ? "allowed" : "free");
}

static bool open_device(bough_embedder *self, const bough_embedder_options *options,
                        bough_error *error) {
    encoder *network = &self->network;
    if (options->beside) {
        network->host = options->beside->device;
        return true;
    }
    /* No self-check covers embeddings on a GPU, so a GPU is used only if the user names it. */
    bool is_named = options->device && strcmp(options->device, "auto") != 0;
    device_choice choice;
    if (!model_check_threads(options->threads, error) ||
        !encoder_queue_open(&self->own_queue, error) ||
        !device_choose(&(device_wish){is_named ? options->device : "cpu"}, &choice, error))
        return false;
    const device_settings settings = {options->threads, options->shader_folder};
    network->device = device_open(&choice.items[0], &network->steps, &settings, error);
    return network->device != NULL;
}

static void describe(bough_embedder *self, const bough_model *beside) {
    static const char *const poolings[] = {[POOLING_MEAN] = "mean",
                                           [POOLING_FIRST] = "cls",
                                           [POOLING_LAST] = "last",
                                           [POOLING_MAX] = "max"};
    const model_config *config = checkpoint_config(self->files);
    self->pooling = config->embedding.pooling;
    const device_info *device = beside ? beside->placed->shares[0].device : &ANY_CPU;
    self->budget_bytes = budget_encoder(device, &self->network.steps);
    self->info = (bough_embedder_info){
        .architecture = config->architecture,
        .pooling = poolings[self->pooling],
        .vocabulary = config->vocabulary,
        .context = config->context,
        .dimensions = config->hidden,
        .parameters = checkpoint_parameters(self->files),
        .weight_bytes = budget_of(&self->network.steps, 0).weights,
    };
}

static bool load(bough_embedder *self, const bough_embedder_options *options, bough_error *error) {
    const plan *steps = &self->network.steps;
    if (!options->path) return FAIL(error, BOUGH_INVALID, "the embedding model's path is missing");
    if (options->beside && atomic_load(&options->beside->has_engine))
        return FAIL(error, BOUGH_INVALID, "open an embedder before its model's engine starts");
    self->files = checkpoint_open(&FAMILIES, options->path, options->quant, error);
    if (!self->files || !model_build_embedder(self->files, &self->network.steps, error))
        return false;
    describe(self, options->beside);
    self->vocabulary = model_tokenizer(self->files, error);
    return self->vocabulary && check_memory(self, options->max_memory, error) &&
           load_table(steps, steps->encoder.tokens, &self->tokens, error) &&
           load_table(steps, steps->encoder.types, &self->types, error) &&
           load_table(steps, steps->encoder.positions, &self->positions, error) &&
           open_device(self, options, error) && warm_up(self, error);
}

bough_embedder *bough_embedder_open(const bough_embedder_options *options, bough_error *error) {
    if (!CHECK_OPTIONS(options, error)) return NULL;
    bough_embedder *self = NEW(bough_embedder, error);
    if (!self || !load(self, options, error)) {
        bough_embedder_close(self);
        return NULL;
    }
    memory_trim();
    self->info.device = self->network.device->device;
    self->info.threads = self->network.device->threads;
    self->beside = options->beside;
    if (self->beside) {
        self->beside->encoders.bytes += self->budget_bytes;
        self->beside->encoders.bytes_loaded += self->info.weight_bytes;
    }
    return self;
}

void bough_embedder_close(bough_embedder *embedder) {
    if (!embedder) return;
    if (embedder->beside) {
        INVARIANT(!atomic_load(&embedder->beside->has_engine));
        embedder->beside->encoders.bytes -= embedder->budget_bytes;
        embedder->beside->encoders.bytes_loaded -= embedder->info.weight_bytes;
    }
    encoder_queue_close(&embedder->own_queue);
    encoder_close(&embedder->network);
    model_free_plan(&embedder->network.steps);
    free(embedder->tokens.data);
    free(embedder->types.data);
    free(embedder->positions.data);
    tokenizer_free(embedder->vocabulary);
    checkpoint_close(embedder->files);
    free(embedder);
}

const bough_embedder_info *bough_embedder_describe(const bough_embedder *embedder) {
    return &embedder->info;
}
