/* A counting semaphore that admits up to `width` threads at a time, in order of arrival. */
#pragma once

#include <pthread.h>
#include <stdint.h>

typedef struct {
    uint64_t width;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    uint64_t arrived, left;
} fifo_semaphore;

#define FIFO_SEMAPHORE(width)                                                                      \
    ((fifo_semaphore){width, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER})

static inline void fifo_semaphore_acquire(fifo_semaphore *self) {
    pthread_mutex_lock(&self->lock);
    for (uint64_t place = self->arrived++; place >= self->left + self->width;)
        pthread_cond_wait(&self->changed, &self->lock);
    pthread_mutex_unlock(&self->lock);
}

static inline void fifo_semaphore_release(fifo_semaphore *self) {
    pthread_mutex_lock(&self->lock);
    self->left++;
    pthread_cond_broadcast(&self->changed);
    pthread_mutex_unlock(&self->lock);
}
