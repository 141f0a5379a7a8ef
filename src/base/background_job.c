#include "base/background_job.h"

#include <string.h>

static void set(errand *self, bool *flag, bool value) {
    pthread_mutex_lock(&self->lock);
    *flag = value;
    pthread_cond_broadcast(&self->changed);
    pthread_mutex_unlock(&self->lock);
}

static bool await_sending(errand *self) {
    pthread_mutex_lock(&self->lock);
    while (!self->out && !self->closing) pthread_cond_wait(&self->changed, &self->lock);
    bool sent = self->out;
    pthread_mutex_unlock(&self->lock);
    return sent;
}

static void *run(void *argument) {
    errand *self = argument;
    while (await_sending(self)) {
        self->work.call(self->work.context);
        set(self, &self->out, false);
        self->returned.call(self->returned.context);
    }
    return NULL;
}

bool errand_open(errand *self, callback work, callback returned, bough_error *error) {
    *self = (errand){work, returned, .lock = PTHREAD_MUTEX_INITIALIZER,
                     .changed = PTHREAD_COND_INITIALIZER};
    int fault = pthread_create(&self->thread, NULL, run, self);
    self->open = !fault;
    return !fault || FAIL(error, BOUGH_NO_MEMORY, "cannot start a thread: %s", strerror(fault));
}

void errand_close(errand *self) {
    if (!self->open) return;
    set(self, &self->closing, true);
    pthread_join(self->thread, NULL);
    pthread_cond_destroy(&self->changed);
    pthread_mutex_destroy(&self->lock);
    self->open = false;
}

void errand_send(errand *self) { set(self, &self->out, true); }

bool errand_is_out(errand *self) {
    pthread_mutex_lock(&self->lock);
    bool out = self->out;
    pthread_mutex_unlock(&self->lock);
    return out;
}

void errand_await(errand *self) {
    pthread_mutex_lock(&self->lock);
    while (self->out) pthread_cond_wait(&self->changed, &self->lock);
    pthread_mutex_unlock(&self->lock);
}
