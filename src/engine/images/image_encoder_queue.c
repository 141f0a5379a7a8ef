#include "engine/images/image_encoder_queue.h"

#include "base/memory.h"

/* On the preparer's thread. Leaves a job, or its error. */
static void prepare(void *context) {
    viewer *self = context;
    loaded_tower *eyes = self->model->tower;
    encoding *job = &self->job;
    pixels image;
    if (!tower_read_weights(eyes, &job->error) ||
        !tower_decode(eyes, self->image.contents, &image, &job->error))
        return;
    self->patches = vision_prepare(eyes->sight, image.bytes, self->image.facts.size, &job->error);
    free(image.bytes);
    if (!self->patches) return;
    *job =
        (encoding){&eyes->network, image_job_shape(self->patches), image_job_write, self->patches};
    size_t floats = (size_t)self->image.rows * (size_t)self->model->config.hidden;
    job->out = NEW_ARRAY(float, floats, &job->error);
}

bool viewer_open(viewer *self, bough_model *model, scheduler *queue, callback stirred,
                 bough_error *error) {
    *self = (viewer){model, queue};
    return errand_open(&self->preparer, (callback){prepare, self}, stirred, error);
}

/* Leaves only the embeddings. The preparer must be in. */
static void end_job(viewer *self) {
    if (self->stage == VIEWER_ENCODING) encodings_drop(&self->model->encodings, &self->job);
    if (self->patches) image_job_free(self->patches);
    free((char *)self->image.contents.data);
    self->patches = NULL;
    self->image.contents.data = NULL;
    self->stage = VIEWER_IDLE;
}

static void forget(viewer *self) {
    end_job(self);
    free(self->job.out);
    self->job = (encoding){0};
    self->queue->seen = (seen_image){0};
}

void viewer_close(viewer *self) {
    errand_close(&self->preparer);
    if (self->model) forget(self);
}

/* The image that a request reads next, once the cache has given it all that it can. */
static const prompt_image *reached_by(const bough_request *request) {
    const kv_sequence *sequence = &request->sequence;
    if (!sequence->last || sequence->loading || sequence->disk_tries || request->over) return NULL;
    return pictured_image_at(&request->pictures, sequence->computed);
}

static bool wants_current(const viewer *self, const bough_request *request) {
    const prompt_image *image = reached_by(request);
    return image && image_key_equal(image->facts.key, self->queue->seen.key);
}

static void fail_readers(viewer *self) {
    for (int i = 0; i < self->queue->count; i++)
        if (wants_current(self, self->queue->requests[i]))
            request_fail(self->queue->requests[i], &self->job.error);
    forget(self);
}

/* Moves the job on. Returns whether it has ended, well or not. */
static bool advance(viewer *self) {
    encodings *queue = &self->model->encodings;
    if (self->stage == VIEWER_ENCODING && !encodings_await(queue, &self->job, 0)) return false;
    if (self->job.error.status) {
        fail_readers(self);
        return true;
    }
    if (self->stage == VIEWER_PREPARING) {
        self->stage = VIEWER_ENCODING;
        encodings_add(queue, &self->job);
        return false;
    }
    vision_finish(self->model->tower->sight, self->job.out, self->image.rows);
    self->queue->seen.rows = self->job.out;
    self->encoded++;
    end_job(self);
    return true;
}

/* Returns whether it has failed already. */
static bool begin(viewer *self, const prompt_image *image) {
    forget(self);
    cache_recall_loan(self->queue->cache);
    self->queue->seen.key = image->facts.key;
    self->image = *image;
    self->image.contents.data =
        memory_text(image->contents.data, image->contents.length, &self->job.error);
    if (!self->image.contents.data) {
        fail_readers(self);
        return true;
    }
    self->stage = VIEWER_PREPARING;
    errand_send(&self->preparer);
    return false;
}

bool viewer_tend(viewer *self) {
    if (!self->model || errand_is_out(&self->preparer)) return false;
    const prompt_image *first = NULL;
    for (int i = 0; i < self->queue->count; i++) {
        const bough_request *request = self->queue->requests[i];
        if (wants_current(self, request)) return self->stage != VIEWER_IDLE && advance(self);
        if (!first) first = reached_by(request);
    }
    if (first) return begin(self, first);
    if (self->stage != VIEWER_IDLE) forget(self);
    return false;
}
