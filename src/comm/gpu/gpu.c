#include "comm/gpu/gpu.h"

#include "comm/internal.h"
#include "util/error.h"

#include <sys/timerfd.h>

/* A sleeper looks at the events again after an eighth of the time that they have taken so far. A
 * host function could wake it sooner, but is never called once the context has failed. */
#define SOONEST_ALARM_NS (20 * SA2A_NS_PER_US)
#define LATEST_ALARM_NS (2 * SA2A_NS_PER_MS)

/* A stream's events fire in order, so only its oldest is polled. That one heads the others. */
typedef struct fence {
    sa2a_list_t queue_node; /* in the GPU's queues, while it is its stream's oldest */
    sa2a_list_t later;      /* a ring of the fences of one stream */
    sa2a_stream_t stream;
    sa2a_cu_event_t event;
    sa2a_fence_work_t work;
} fence_t;

void sa2a_gpu_note_failure(sa2a_gpu_t *gpu)
{
    const sa2a_error_t *error = sa2a_last_error();
    sa2a_error_set(&gpu->error, error->status, gpu->net->rank, "GPU work on rank %d failed: %s",
                   gpu->net->rank, error->text);
}

void sa2a_gpu_spoil(sa2a_gpu_t *gpu, sa2a_block_t *block)
{
    sa2a_gpu_note_failure(gpu);
    block->unwritten = SA2A_SPOILED;
}

static void perform(sa2a_gpu_t *gpu, const sa2a_fence_work_t *work, sa2a_status_t status)
{
    sa2a_block_t *target = work->target;
    if (target != NULL && status != SA2A_OK)
        sa2a_gpu_spoil(gpu, target);
    else if (target != NULL && target->unwritten != SA2A_SPOILED)
        target->unwritten -= work->written;
    if (work->link != NULL)
        sa2a_queue_resume_flows(work->link);
}

static void retire(sa2a_gpu_t *gpu, fence_t *fence, sa2a_status_t status)
{
    if (!sa2a_list_empty(&fence->later)) {
        fence_t *next = SA2A_CONTAINER_OF(fence->later.next, fence_t, later);
        sa2a_list_insert_after(&fence->queue_node, &next->queue_node);
    }
    sa2a_list_remove(&fence->queue_node);
    sa2a_list_remove(&fence->later);

    perform(gpu, &fence->work, status);
    sa2a_block_unref(fence->work.target);
    sa2a_block_unref(fence->work.held);
    sa2a_device_put_event(gpu->device, fence->event);
    sa2a_cache_put(&gpu->fences, fence);
}

static void enqueue(sa2a_gpu_t *gpu, fence_t *fence)
{
    sa2a_block_ref(fence->work.target);
    sa2a_block_ref(fence->work.held);
    sa2a_list_init(&fence->later);
    gpu->changed_ns = 0;
    sa2a_engine_wake(gpu->net->engine);
    SA2A_LIST_FOREACH (fence_t, oldest, &gpu->queues, queue_node) {
        if (oldest->stream == fence->stream &&
            (uintptr_t)fence->stream != SA2A_CU_STREAM_PER_THREAD) {
            sa2a_list_append(&oldest->later, &fence->later);
            return;
        }
    }
    sa2a_list_append(&gpu->queues, &fence->queue_node);
}

/* Returns false if there is no event to be had. */
static bool record(sa2a_gpu_t *gpu, sa2a_stream_t stream, const sa2a_fence_work_t *work)
{
    fence_t *fence = gpu->closed ? NULL : sa2a_cache_get(&gpu->fences, sizeof(*fence));
    if (fence == NULL)
        return false;
    *fence = (fence_t){.stream = stream, .work = *work};
    if (sa2a_device_get_event(gpu->device, &fence->event) == SA2A_OK) {
        if (SA2A_CU(cuEventRecord, fence->event, stream) == SA2A_OK) {
            enqueue(gpu, fence);
            return true;
        }
        sa2a_device_put_event(gpu->device, fence->event);
    }
    sa2a_cache_put(&gpu->fences, fence);
    return false;
}

void sa2a_gpu_fence(sa2a_gpu_t *gpu, sa2a_stream_t stream, bool busy, sa2a_fence_work_t work)
{
    /* Even an event on an idle stream is work for the GPU, and can cost a switch of processes. */
    bool entered = sa2a_device_enter(gpu->device) == SA2A_OK;
    if (entered && !busy && sa2a_cu.cuStreamQuery(stream) == SA2A_CU_SUCCESS)
        perform(gpu, &work, SA2A_OK);
    else if (!entered || !record(gpu, stream, &work))
        perform(gpu, &work, SA2A_CU(cuStreamSynchronize, stream));
    if (entered)
        sa2a_device_leave();
}

/* Retires the fences that have fired, or with `wait` all. True if there were any. */
static bool reap(sa2a_gpu_t *gpu, bool wait)
{
    if (!sa2a_gpu_has_fences(gpu))
        return false;
    bool entered = sa2a_device_enter(gpu->device) == SA2A_OK;
    bool worked = false;
    for (sa2a_list_t *before = &gpu->queues; before->next != &gpu->queues;) {
        fence_t *fence = SA2A_CONTAINER_OF(before->next, fence_t, queue_node);
        int result =
            wait ? sa2a_cu.cuEventSynchronize(fence->event) : sa2a_cu.cuEventQuery(fence->event);
        if (result == SA2A_CU_NOT_READY) {
            before = before->next;
        } else {
            retire(gpu, fence, sa2a_cu_status(result, "waiting for a stream"));
            worked = true;
        }
    }
    if (entered)
        sa2a_device_leave();
    if (worked) {
        gpu->changed_ns = 0;
        gpu->net->sink.blocks_written(gpu->net->sink.arg);
        sa2a_engine_notify(gpu->net->engine);
    }
    return worked;
}

static bool gpu_poll(sa2a_poller_t *poller)
{
    return reap(SA2A_CONTAINER_OF(poller, sa2a_gpu_t, poller), false);
}

static bool gpu_arm(sa2a_poller_t *poller)
{
    sa2a_gpu_t *gpu = SA2A_CONTAINER_OF(poller, sa2a_gpu_t, poller);
    bool pending = sa2a_gpu_has_fences(gpu);
    if (!pending && !gpu->alarm_set)
        return true;

    uint64_t now_ns = sa2a_now_ns();
    if (gpu->changed_ns == 0)
        gpu->changed_ns = now_ns;
    uint64_t delay_ns =
        sa2a_max(SOONEST_ALARM_NS, sa2a_min((now_ns - gpu->changed_ns) / 8, LATEST_ALARM_NS));

    /* Setting the timer also clears an alarm that has rung. */
    struct itimerspec alarm = {.it_value.tv_nsec = pending ? (long)delay_ns : 0};
    gpu->alarm_set = pending;
    return timerfd_settime(gpu->alarm.fd, 0, &alarm, NULL) == 0;
}

sa2a_status_t sa2a_gpu_attach(sa2a_net_t *net, const sa2a_cuda_params_t *params)
{
    sa2a_gpu_t *gpu = malloc(sizeof(*gpu));
    if (gpu == NULL)
        return SA2A_FAIL_NO_MEMORY("a GPU");
    *gpu = (sa2a_gpu_t){.net = net, .poller = {.poll = gpu_poll, .arm = gpu_arm}};
    sa2a_list_init(&gpu->queues);
    gpu->alarm.fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    sa2a_status_t status = gpu->alarm.fd < 0 ? SA2A_FAIL_ERRNO(SA2A_ERR_SYSTEM, "timerfd_create")
                                             : sa2a_engine_watch(net->engine, &gpu->alarm);
    if (status == SA2A_OK)
        status = sa2a_device_open(params, &gpu->device);
    if (status != SA2A_OK) {
        sa2a_close(&gpu->alarm.fd); /* which ends the watch too */
        free(gpu);
        return status;
    }

    sa2a_engine_add_poller(net->engine, &gpu->poller);
    sa2a_pool_use_device(&net->pool, gpu->device, net->config.params.cuda_memory_limit);
    net->gpu = gpu;
    return SA2A_OK;
}

void sa2a_gpu_close(sa2a_gpu_t *gpu)
{
    gpu->closed = true;
    reap(gpu, true);
    sa2a_list_remove(&gpu->poller.node);
    sa2a_engine_unwatch(gpu->net->engine, &gpu->alarm);
    sa2a_close(&gpu->alarm.fd);
}

void sa2a_gpu_free(sa2a_gpu_t *gpu)
{
    sa2a_cache_trim(&gpu->fences);
    sa2a_device_unref(gpu->device);
    free(gpu);
}
