/* vision MODEL MMPROJ WHAT: takes prompts with images through a model, as far as WHAT says. An
 * MMPROJ of "-" means the model's own tower.
 *
 * A prompt on standard input is 32-bit numbers (the counts of its tokens and images, the tokens,
 * each image's width and height), then each image's RGB bytes unless WHAT is "layout". It writes:
 *   layout   the count of rows; each row's token and three positions; the next position
 *   patches  for each image, the count of its patches, then their F32 values
 *   logits   the F32 embeddings, in the prompt's order; then the logits of its last LAST_ROWS */
#include "../devices.h"

#include "base/memory.h"
#include "engine/encoders/encoder.h"
#include "models/model.h"
#include "models/registry.h"
#include "models/vision/patches.h"

#include <stdio.h>

enum {
    PAGES = MAX_BATCH_ROWS / PAGE_TOKENS,
    MOST_ROWS = 1 << 16,
    MAX_TEST_IMAGES = 16,
    LAST_ROWS = 4
};

typedef struct {
    vision *processor;
    plan steps;
    backend *device;
    encoder vision_tower;
    bough_error error;
} subject;

typedef struct {
    int32_t token_count, image_count;
    bough_token tokens[1024];
    image_size sizes[MAX_TEST_IMAGES];
    prompt_layout layout;
    float *embeddings[MAX_TEST_IMAGES];
} prompt;

static void take(void *out, size_t size, size_t count) {
    INVARIANT(fread(out, size, count, stdin) == count);
}

static void give(int32_t number) { fwrite(&number, sizeof number, 1, stdout); }

static bool take_prompt(prompt *out) {
    *out = (prompt){0};
    if (fread(&out->token_count, sizeof out->token_count, 1, stdin) != 1) return false;
    take(&out->image_count, sizeof out->image_count, 1);
    INVARIANT((size_t)out->token_count <= COUNT_OF(out->tokens) &&
              out->image_count <= MAX_TEST_IMAGES);
    take(out->tokens, sizeof *out->tokens, (size_t)out->token_count);
    take(out->sizes, sizeof *out->sizes, (size_t)out->image_count);
    return true;
}

static image_job *take_image(subject *self, image_size size) {
    size_t pixels = (size_t)size.width * (size_t)size.height;
    uint8_t *rgb = memory_array(pixels, 3, &self->error);
    INVARIANT(rgb);
    take(rgb, 3, pixels);
    image_job *job = vision_prepare(self->processor, rgb, size, &self->error);
    free(rgb);
    return job;
}

static bool write_layout(subject *self, prompt *asked) {
    (void)self;
    const prompt_layout *layout = &asked->layout;
    give((int32_t)layout->count);
    for (size_t i = 0; i < layout->count; i++) {
        give(layout->rows[i].token);
        for (int axis = 0; axis < 3; axis++) give((int32_t)i + layout->rows[i].shift[axis]);
    }
    give((int32_t)layout->count + layout->next_shift);
    return true;
}

static bool write_patches(subject *self, prompt *asked) {
    const int *widths = self->vision_tower.steps.widths;
    float *residual = NEW_ARRAY(float, (size_t)widths[BUFFER_RESIDUAL], &self->error);
    float *features = NEW_ARRAY(float, (size_t)widths[BUFFER_FEATURES], &self->error);
    bool ok = residual && features;
    for (int i = 0; ok && i < asked->image_count; i++) {
        image_job *job = take_image(self, asked->sizes[i]);
        int rows = job ? image_job_shape(job).rows : 0;
        ok = job != NULL;
        give(rows);
        for (int row = 0; ok && row < rows; row++) {
            ok = image_job_write(job, row, 1, residual, features, &self->error);
            fwrite(features, sizeof *features, (size_t)widths[BUFFER_FEATURES], stdout);
        }
        image_job_free(job);
    }
    free(residual);
    free(features);
    return ok;
}

static bool encode(subject *self, image_size size, float **out) {
    image_extent extent;
    if (!vision_measure(self->processor, size, &extent, &self->error)) return false;
    size_t values = (size_t)extent.rows * (size_t)self->steps.widths[BUFFER_RESIDUAL];
    *out = NEW_ARRAY(float, values, &self->error);
    image_job *job = *out ? take_image(self, size) : NULL;
    if (!job) return false;
    encoding work = {&self->vision_tower, image_job_shape(job), image_job_write, job, *out};
    while (encoding_advance(&work, 1)) {
    }
    image_job_free(job);
    vision_finish(self->processor, *out, extent.rows);
    self->error = work.error;
    return work.error.status == BOUGH_OK;
}

static bool write_logits(subject *self, prompt *asked) {
    size_t width = (size_t)self->steps.widths[BUFFER_RESIDUAL];
    int count = (int)asked->layout.count;
    int32_t pages[PAGES];
    batch_row rows[MAX_BATCH_ROWS];
    INVARIANT(count <= MAX_BATCH_ROWS);
    for (int i = 0; i < PAGES; i++) pages[i] = i;
    for (int i = 0; i < asked->image_count; i++)
        if (!encode(self, asked->sizes[i], &asked->embeddings[i])) return false;
    for (int i = 0; i < count; i++) {
        const prompt_row *from = &asked->layout.rows[i];
        rows[i] = (batch_row){from->token, 0, i - 1, i + LAST_ROWS >= count};
        memcpy(rows[i].shift, from->shift, sizeof from->shift);
        if (from->image < 0) continue;
        rows[i].embedding = asked->embeddings[from->image] + (size_t)from->row * width;
        fwrite(rows[i].embedding, sizeof(float), width, stdout);
    }
    const batch work = {rows, count, &(batch_sequence){0, pages, .settled = true}, 1};
    const float *logits = self->device->run(self->device, &work, &self->error);
    size_t values = (size_t)MIN(count, LAST_ROWS) * (size_t)self->steps.widths[BUFFER_LOGITS];
    if (logits) fwrite(logits, sizeof *logits, values, stdout);
    return logits != NULL;
}

static bool answer_all(subject *self, const char *what) {
    bool (*answer)(subject *, prompt *) = strcmp(what, "layout") == 0    ? write_layout
                                          : strcmp(what, "patches") == 0 ? write_patches
                                                                         : write_logits;
    bool ok = true;
    for (prompt asked; ok && take_prompt(&asked);) {
        ok = vision_lay_out(self->processor, asked.tokens, (size_t)asked.token_count, asked.sizes,
                            (size_t)asked.image_count, MOST_ROWS, &asked.layout, &self->error) &&
             answer(self, &asked);
        free(asked.layout.rows);
        for (int i = 0; i < asked.image_count; i++) free(asked.embeddings[i]);
    }
    return ok;
}

static bool open_model(subject *self, const char *path, const char *mmproj) {
    bough_error *error = &self->error;
    checkpoint *files = checkpoint_open(&FAMILIES, path, NULL, error);
    tokenizer *vocabulary = files ? tokenizer_load(files, error) : NULL;
    if (vocabulary) self->processor = vision_open(files, vocabulary, mmproj, error);
    if (self->processor && model_build_tower(self->processor, &self->vision_tower.steps, error) &&
        model_build_plan(files, &self->steps, error))
        self->vision_tower.host = self->device = open_named(named_device(), &self->steps, 1, error);
    tokenizer_free(vocabulary);
    checkpoint_close(files);
    return self->device && self->device->reserve(self->device, PAGES, 1, error);
}

int main(int count, char **arguments) {
    if (count != 4) return 2;
    subject self = {0};
    const char *mmproj = strcmp(arguments[2], "-") != 0 ? arguments[2] : NULL;
    bool ok = open_model(&self, arguments[1], mmproj) && answer_all(&self, arguments[3]);
    if (!ok) fprintf(stderr, "%s\n", self.error.message);
    encoder_close(&self.vision_tower);
    if (self.device) self.device->close(self.device);
    model_free_plan(&self.vision_tower.steps);
    model_free_plan(&self.steps);
    vision_close(self.processor);
    return ok ? 0 : 3;
}
