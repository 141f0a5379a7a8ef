#include "server/http/deadlines.h"

#include "base/clock.h"
#include "base/condition.h"
#include "base/memory.h"

#include <stdatomic.h>
#include <sys/socket.h>

struct deadline {
    int socket;
    _Atomic double at;
    deadline *next;
};

struct deadlines {
    pthread_mutex_t lock;
    pthread_cond_t stop_asked;
    pthread_t thread;
    bool stopping;
    deadline *first;
};

static void *watch(void *context) {
    deadlines *all = context;
    pthread_mutex_lock(&all->lock);
    while (!all->stopping) {
        double now = clock_seconds();
        for (deadline *one = all->first; one; one = one->next)
            if (now > one->at) shutdown(one->socket, SHUT_RDWR);
        condition_wait_until(&all->stop_asked, &all->lock, now + 1);
    }
    pthread_mutex_unlock(&all->lock);
    return NULL;
}

deadlines *deadlines_start(bough_error *error) {
    deadlines *all = NEW(deadlines, error);
    if (!all) return NULL;
    *all = (deadlines){PTHREAD_MUTEX_INITIALIZER};
    if (condition_open(&all->stop_asked, error)) {
        if (pthread_create(&all->thread, NULL, watch, all) == 0) return all;
        error_set(error, BOUGH_NO_MEMORY, "cannot start a thread");
        pthread_cond_destroy(&all->stop_asked);
    }
    free(all);
    return NULL;
}

void deadlines_stop(deadlines *all) {
    pthread_mutex_lock(&all->lock);
    all->stopping = true;
    pthread_cond_signal(&all->stop_asked);
    pthread_mutex_unlock(&all->lock);
    pthread_join(all->thread, NULL);
    pthread_cond_destroy(&all->stop_asked);
    free(all);
}

deadline *deadline_add(deadlines *all, int socket, double at) {
    bough_error ignored;
    deadline *one = NEW(deadline, &ignored);
    if (!one) return NULL;
    pthread_mutex_lock(&all->lock);
    *one = (deadline){socket, at, all->first};
    all->first = one;
    pthread_mutex_unlock(&all->lock);
    return one;
}

void deadline_move(deadline *one, double at) { one->at = at; }

void deadline_remove(deadlines *all, deadline *one) {
    pthread_mutex_lock(&all->lock);
    deadline **link = &all->first;
    while (*link != one) link = &(*link)->next;
    *link = one->next;
    pthread_mutex_unlock(&all->lock);
    free(one);
}
