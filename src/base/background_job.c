#include "base/background_job.h"

#include <string.h>

static void set(background_job *self, bool *flag, bool value) {
    pthread_mutex_lock(&self->lock);
    *flag = value;
    pthread_cond_broadcast(&self->changed);
    pthread_mutex_unlock(&self->lock);
}

static bool await_sending(background_job *self) {
    pthread_mutex_lock(&self->lock);
    while (!self->out && !self->closing) pthread_cond_wait(&self->changed, &self->lock);
    bool sent = self->out;
    pthread_mutex_unlock(&self->lock);
    return sent;
}

static void *run(void *argument) {
    background_job *self = argument;
    while (await_sending(self)) {
        self->work.call(self->work.context);
        set(self, &self->out, false);
        self->returned.call(self->returned.context);
    }
    return NULL;
}

bool background_job_open(background_job *self, callback work, callback returned,
                         bough_error *error) {
    *self = (background_job){work, returned, .lock = PTHREAD_MUTEX_INITIALIZER,
                             .changed = PTHREAD_COND_INITIALIZER};
    int fault = pthread_create(&self->thread, NULL, run, self);
    self->open = !fault;
    return !fault || FAIL(error, BOUGH_NO_MEMORY, "cannot start a thread: %s", strerror(fault));
}

void background_job_close(background_job *self) {
    if (!self->open) return;
    set(self, &self->closing, true);
    pthread_join(self->thread, NULL);
    pthread_cond_destroy(&self->changed);
    pthread_mutex_destroy(&self->lock);
    self->open = false;
}

void background_job_start(background_job *self) { set(self, &self->out, true); }

bool background_job_is_running(background_job *self) {
    pthread_mutex_lock(&self->lock);
    bool out = self->out;
    pthread_mutex_unlock(&self->lock);
    return out;
}

void background_job_wait(background_job *self) {
    pthread_mutex_lock(&self->lock);
    while (self->out) pthread_cond_wait(&self->changed, &self->lock);
    pthread_mutex_unlock(&self->lock);
}
