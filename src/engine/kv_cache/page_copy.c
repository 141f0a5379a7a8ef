/* Copies between pages, states and chains. A recurrent state can be hundreds of megabytes, so the
 * CPU's threads share a large copy. */
#include "base/pool.h"
#include "engine/kv_cache/pages.h"

enum { TASK_BYTES = 64 << 10 }; /* they pass through a thread's stack */

typedef struct {
    const page_pool *pages;
    place to, from;
    size_t total;
} copy_job;

/* Copies as many bytes as `through` has room for, from its offset. */
static void copy_stretch(const copy_job *job, transfer through) {
    through.left = MIN(through.left, job->total - through.skip);
    pages_transfer(job->pages, job->from, through);
    through.to_device = true;
    pages_transfer(job->pages, job->to, through);
}

static void copy_task(void *context, int index, int worker) {
    (void)worker;
    _Alignas(64) uint8_t stretch[TASK_BYTES];
    copy_stretch(context, (transfer){stretch, (size_t)index * TASK_BYTES, TASK_BYTES});
}

void pages_copy(page_pool *pages, place to, place from) {
    copy_job job = {pages, to, from, pages_bytes_at(pages, from)};
    const backend *device = pages->config.device;
    if (device->workers && device->threads > 1 && !pages->config.uses_gpu &&
        job.total > pages->stretch_bytes) {
        pool_run(device->workers, (int)DIVIDE_UP(job.total, TASK_BYTES), copy_task, &job);
        return;
    }
    for (size_t offset = 0; offset < job.total; offset += pages->stretch_bytes)
        copy_stretch(&job, (transfer){pages->stretch, offset, pages->stretch_bytes});
}
