#include "engine/images/image_encoder_queue.h"

#include "base/memory.h"

/* Runs on the preprocessing thread. It sets up `job`, or sets the job's error. */
static void prepare(void *context) {
    image_encoder_queue *self = context;
    loaded_tower *vision_tower = self->model->tower;
    encoding *job = &self->job;
    pixels image;
    if (!tower_read_weights(vision_tower, &job->error) ||
        !tower_decode(vision_tower, self->image.contents, &image, &job->error))
        return;
    self->patches =
        vision_prepare(vision_tower->processor, image.bytes, self->image.facts.size, &job->error);
    free(image.bytes);
    if (!self->patches) return;
    *job = (encoding){&vision_tower->network, image_job_shape(self->patches), image_job_write,
                      self->patches};
    size_t floats = (size_t)self->image.rows * (size_t)self->model->config.hidden;
    job->out = NEW_ARRAY(float, floats, &job->error);
}

bool image_queue_open(image_encoder_queue *self, bough_model *model, scheduler *queue,
                      callback on_ready, bough_error *error) {
    *self = (image_encoder_queue){model, queue};
    return background_job_open(&self->preparer, (callback){prepare, self}, on_ready, error);
}

/* Frees everything but the embeddings. The preprocessing thread must be idle. */
static void end_job(image_encoder_queue *self) {
    if (self->stage == IMAGE_ENCODING) encoder_queue_drop(&self->model->encoders.queue, &self->job);
    if (self->patches) image_job_free(self->patches);
    free((char *)self->image.contents.data);
    self->patches = NULL;
    self->image.contents.data = NULL;
    self->stage = IMAGE_IDLE;
}

static void forget(image_encoder_queue *self) {
    end_job(self);
    free(self->job.out);
    self->job = (encoding){0};
    self->queue->current_image = (encoded_image){0};
}

void image_queue_close(image_encoder_queue *self) {
    background_job_close(&self->preparer);
    if (self->model) forget(self);
}

/* Returns the image at the request's next position, or NULL. It is NULL while the prefix cache may
 * still move the request past the image. */
static const prompt_image *reached_by(const bough_request *request) {
    const kv_sequence *sequence = &request->sequence;
    if (!sequence->last || sequence->loading || sequence->disk_tries || request->over) return NULL;
    return multimodal_image_at(&request->multimodal, sequence->computed);
}

static bool wants_current(const image_encoder_queue *self, const bough_request *request) {
    const prompt_image *image = reached_by(request);
    return image && image_key_equal(image->facts.key, self->queue->current_image.key);
}

static void fail_waiting_requests(image_encoder_queue *self) {
    for (int i = 0; i < self->queue->count; i++)
        if (wants_current(self, self->queue->requests[i]))
            request_fail(self->queue->requests[i], &self->job.error);
    forget(self);
}

/* Advances the current job. Returns whether it has ended, in success or failure. */
static bool advance(image_encoder_queue *self) {
    encoder_queue *queue = &self->model->encoders.queue;
    if (self->stage == IMAGE_ENCODING && !encoder_queue_await(queue, &self->job, 0)) return false;
    if (self->job.error.status) {
        fail_waiting_requests(self);
        return true;
    }
    if (self->stage == IMAGE_PREPARING) {
        self->stage = IMAGE_ENCODING;
        encoder_queue_add(queue, &self->job);
        return false;
    }
    vision_finish(self->model->tower->processor, self->job.out, self->image.rows);
    self->queue->current_image.rows = self->job.out;
    self->encoded++;
    end_job(self);
    return true;
}

/* Starts encoding an image. Returns true if that failed at once. */
static bool begin(image_encoder_queue *self, const prompt_image *image) {
    forget(self);
    cache_recall_loan(self->queue->cache);
    self->queue->current_image.key = image->facts.key;
    self->image = *image;
    self->image.contents.data =
        memory_text(image->contents.data, image->contents.length, &self->job.error);
    if (!self->image.contents.data) {
        fail_waiting_requests(self);
        return true;
    }
    self->stage = IMAGE_PREPARING;
    background_job_start(&self->preparer);
    return false;
}

bool image_queue_poll(image_encoder_queue *self) {
    if (!self->model || background_job_is_running(&self->preparer)) return false;
    const prompt_image *first = NULL;
    for (int i = 0; i < self->queue->count; i++) {
        const bough_request *request = self->queue->requests[i];
        if (wants_current(self, request)) return self->stage != IMAGE_IDLE && advance(self);
        if (!first) first = reached_by(request);
    }
    if (first) return begin(self, first);
    if (self->stage != IMAGE_IDLE) forget(self);
    return false;
}
