#include "comm/gpu/gpu.h"

#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

/* A sleeper looks at the events again after an eighth of the time that they have taken so far. A
 * host function could wake it sooner, but is never called once the context has failed. */
#define SOONEST_ALARM_NS (20 * SA2A_NS_PER_US)
#define LATEST_ALARM_NS (2 * SA2A_NS_PER_MS)

/* Each insert and allocation makes a pass, and a query costs about as much as a kernel's launch. So
 * while the user keeps adding fences, they are queried only this often. A thread that has stopped
 * to wait is soon through the passes that a new fence skips. */
#define QUERY_INTERVAL_NS (200 * SA2A_NS_PER_US)
enum { PASSES_SKIPPED = 3 };

/* A run records an event once this many fences wait for it, or after so many passes with no new
 * one. */
enum { FENCES_PER_EVENT = 64, QUIET_PASSES = PASSES_SKIPPED + 1 };

struct sa2a_gpu {
    sa2a_engine_t *engine;
    sa2a_pool_t *pool;
    sa2a_device_t *device;
    sa2a_gpu_hooks_t hooks;
    int rank;
    bool closed;

    sa2a_poller_t poller;
    sa2a_watch_t alarm; /* a timer that ends a sleep while fences are pending */
    bool alarm_set;
    sa2a_list_t queues; /* the oldest fence of each stream */
    sa2a_list_t runs;
    uint64_t changed_ns; /* the first sleep since a fence came or went; 0 before it */
    uint64_t queried_ns;
    unsigned passes_to_skip;
    sa2a_cache_t fences;
    sa2a_error_t error; /* why a block was last spoiled */
};

/* A stream's events fire in order, so only its oldest is polled. The later ones hang from it. A
 * fence that shares an event has none of its own, and fires with the one before it. */
typedef struct fence {
    sa2a_list_t queue_node; /* in the GPU's queues, while it is its stream's oldest */
    sa2a_list_t later;      /* a ring of the fences of one stream */
    sa2a_stream_t stream;
    sa2a_cu_event_t event;
    bool unrecorded; /* its run has yet to give it its event */
    sa2a_fence_work_t work;
} fence_t;

/* While a stream has a run, its new fences wait for one event that is recorded after them all. */
typedef struct run {
    sa2a_list_t node;
    sa2a_stream_t stream;
    size_t depth;   /* the calls that have begun it, less those that have ended it */
    fence_t *first; /* of the fences that wait for that event, or NULL */
    unsigned n_waiting;
    unsigned n_quiet_passes;
} run_t;

sa2a_device_t *sa2a_gpu_handle(const sa2a_gpu_t *gpu)
{
    return gpu->device;
}

int sa2a_gpu_device(const sa2a_gpu_t *gpu)
{
    return gpu->device->ordinal;
}

void sa2a_gpu_sign_offer(const sa2a_gpu_t *gpu, sa2a_record_t *offer)
{
    offer->op_id = gpu->device->uuid.words[0];
    offer->round = gpu->device->uuid.words[1];
}

int sa2a_gpu_device_of_offer(const sa2a_gpu_t *gpu, const sa2a_record_t *offer)
{
    const uint64_t *own = gpu->device->uuid.words;
    return offer->op_id == own[0] && offer->round == own[1] ? gpu->device->ordinal : -1;
}

const sa2a_error_t *sa2a_gpu_error(const sa2a_gpu_t *gpu)
{
    return &gpu->error;
}

bool sa2a_gpu_has_fences(const sa2a_gpu_t *gpu)
{
    return !sa2a_list_empty(&gpu->queues);
}

sa2a_status_t sa2a_gpu_access(sa2a_gpu_t *gpu, void *data, int device, bool *readable_p,
                              bool *writable_p)
{
    uint64_t flags = 0;
    sa2a_cu_location_t location = {SA2A_CU_LOCATION_DEVICE, device};
    sa2a_status_t status = sa2a_device_enter(gpu->device);
    if (status != SA2A_OK)
        return status;
    status = SA2A_CU(cuMemGetAccess, &flags, &location, data);
    sa2a_device_leave();
    if (status == SA2A_OK && readable_p != NULL)
        *readable_p = flags & SA2A_CU_ACCESS_READ;
    if (status == SA2A_OK && writable_p != NULL)
        *writable_p = flags == SA2A_CU_ACCESS_READ_WRITE;
    return status;
}

sa2a_status_t sa2a_gpu_read(sa2a_gpu_t *gpu, void *to, const void *from, size_t len)
{
    sa2a_status_t status = sa2a_device_enter(gpu->device);
    if (status != SA2A_OK)
        return status;
    /* On a stream of its own, the copy delays none that are queued under the lock. */
    sa2a_stream_t stream;
    if ((status = SA2A_CU(cuStreamCreate, &stream, SA2A_CU_STREAM_NON_BLOCKING)) == SA2A_OK) {
        if ((status = SA2A_CU(cuMemcpyAsync, to, from, len, stream)) == SA2A_OK)
            status = SA2A_CU(cuStreamSynchronize, stream);
        sa2a_cu.cuStreamDestroy_v2(stream);
    }
    sa2a_device_leave();
    return status;
}

/* ---- Fences ---- */

void sa2a_gpu_note_failure(sa2a_gpu_t *gpu)
{
    const sa2a_error_t *error = sa2a_last_error();
    sa2a_error_set(&gpu->error, error->status, gpu->rank, "GPU work on rank %d failed: %s",
                   gpu->rank, error->text);
}

static void spoil(sa2a_gpu_t *gpu, sa2a_block_t *block)
{
    sa2a_gpu_note_failure(gpu);
    block->unwritten = SA2A_SPOILED;
}

static void perform(sa2a_gpu_t *gpu, const sa2a_fence_work_t *work, sa2a_status_t status)
{
    sa2a_block_t *target = work->target;
    if (target != NULL && status != SA2A_OK)
        spoil(gpu, target);
    else if (target != NULL && target->unwritten != SA2A_SPOILED)
        target->unwritten -= work->written;
    if (work->ep != NULL)
        gpu->hooks.resume(work->ep);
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
    if (fence->event != NULL)
        sa2a_device_put_event(gpu->device, fence->event);
    sa2a_cache_put(&gpu->fences, fence);
}

/* Returns the stream's oldest fence, or NULL if it has none or the handle is not enough to tell. */
static fence_t *oldest_of(sa2a_gpu_t *gpu, sa2a_stream_t stream)
{
    SA2A_LIST_FOREACH (fence_t, oldest, &gpu->queues, queue_node) {
        if (oldest->stream == stream && (uintptr_t)stream != SA2A_CU_STREAM_PER_THREAD)
            return oldest;
    }
    return NULL;
}

static void enqueue(sa2a_gpu_t *gpu, fence_t *fence)
{
    sa2a_block_ref(fence->work.target);
    sa2a_block_ref(fence->work.held);
    sa2a_list_init(&fence->later);
    gpu->changed_ns = 0;
    sa2a_engine_wake(gpu->engine);
    fence_t *oldest = oldest_of(gpu, fence->stream);
    if (oldest != NULL)
        sa2a_list_append(&oldest->later, &fence->later);
    else
        sa2a_list_append(&gpu->queues, &fence->queue_node);
    gpu->passes_to_skip = sa2a_now_ns() - gpu->queried_ns < QUERY_INTERVAL_NS ? PASSES_SKIPPED : 0;
}

static fence_t *fence_create(sa2a_gpu_t *gpu, sa2a_stream_t stream, const sa2a_fence_work_t *work)
{
    fence_t *fence = gpu->closed ? NULL : sa2a_cache_get(&gpu->fences, sizeof(*fence));
    if (fence != NULL)
        *fence = (fence_t){.stream = stream, .work = *work};
    return fence;
}

/* Returns false if there is no event to be had. */
static bool give_event(sa2a_gpu_t *gpu, fence_t *fence)
{
    sa2a_cu_event_t event;
    if (sa2a_device_get_event(gpu->device, &event) != SA2A_OK)
        return false;
    if (SA2A_CU(cuEventRecord, event, fence->stream) == SA2A_OK)
        fence->event = event;
    else
        sa2a_device_put_event(gpu->device, event);
    return fence->event != NULL;
}

static bool record(sa2a_gpu_t *gpu, sa2a_stream_t stream, const sa2a_fence_work_t *work)
{
    fence_t *fence = fence_create(gpu, stream, work);
    bool recorded = fence != NULL && give_event(gpu, fence);
    if (recorded)
        enqueue(gpu, fence);
    else if (fence != NULL)
        sa2a_cache_put(&gpu->fences, fence);
    return recorded;
}

static run_t *run_of(sa2a_gpu_t *gpu, sa2a_stream_t stream)
{
    SA2A_LIST_FOREACH (run_t, run, &gpu->runs, node) {
        if (run->stream == stream)
            return run;
    }
    return NULL;
}

/* Gives a run's waiting fences their event. If there is none, it waits for the stream. */
static void record_run(sa2a_gpu_t *gpu, run_t *run)
{
    fence_t *first = run->first;
    if (first == NULL)
        return;
    run->first = NULL;
    run->n_waiting = 0;
    first->unrecorded = false;
    bool entered = sa2a_device_enter(gpu->device) == SA2A_OK;
    if (!entered || !give_event(gpu, first)) {
        sa2a_status_t status = SA2A_CU(cuStreamSynchronize, run->stream);
        for (fence_t *oldest; (oldest = oldest_of(gpu, run->stream)) != NULL;)
            retire(gpu, oldest, status);
        gpu->hooks.blocks_written(gpu->hooks.arg);
    }
    if (entered)
        sa2a_device_leave();
}

/* Records the event of each run that is due one, or with `all` of every run. */
static void record_runs(sa2a_gpu_t *gpu, bool all)
{
    SA2A_LIST_FOREACH (run_t, run, &gpu->runs, node) {
        if (all || run->n_waiting >= FENCES_PER_EVENT || ++run->n_quiet_passes >= QUIET_PASSES)
            record_run(gpu, run);
    }
}

sa2a_status_t sa2a_gpu_begin_run(sa2a_gpu_t *gpu, sa2a_stream_t stream)
{
    run_t *run = run_of(gpu, stream);
    if (run == NULL) {
        if ((run = malloc(sizeof(*run))) == NULL)
            return SA2A_FAIL_NO_MEMORY("a stream's run");
        *run = (run_t){.stream = stream};
        sa2a_list_append(&gpu->runs, &run->node);
    }
    run->depth++;
    return SA2A_OK;
}

sa2a_status_t sa2a_gpu_end_run(sa2a_gpu_t *gpu, sa2a_stream_t stream)
{
    run_t *run = run_of(gpu, stream);
    if (run == NULL)
        return SA2A_FAIL(SA2A_ERR_STATE, "no run has begun on this stream");
    record_run(gpu, run);
    if (--run->depth == 0) {
        sa2a_list_remove(&run->node);
        free(run);
    }
    return SA2A_OK;
}

/* Returns false unless the stream has a run. Only its own thread can record on a per-thread one. */
static bool join_run(sa2a_gpu_t *gpu, sa2a_stream_t stream, const sa2a_fence_work_t *work)
{
    run_t *run = (uintptr_t)stream != SA2A_CU_STREAM_PER_THREAD ? run_of(gpu, stream) : NULL;
    fence_t *fence = run != NULL ? fence_create(gpu, stream, work) : NULL;
    if (fence == NULL)
        return false;
    enqueue(gpu, fence);
    fence->unrecorded = run->n_waiting++ == 0;
    if (fence->unrecorded)
        run->first = fence;
    run->n_quiet_passes = 0;
    return true;
}

static bool is_legacy(sa2a_stream_t stream)
{
    return stream == NULL || (uintptr_t)stream == SA2A_CU_STREAM_LEGACY;
}

void sa2a_gpu_fence(sa2a_gpu_t *gpu, sa2a_stream_t stream, bool busy, sa2a_fence_work_t work)
{
    if (join_run(gpu, stream, &work))
        return;

    /* Even an event on an idle stream is work for the GPU, and can cost a switch of processes. A
     * stream that has a fence pending has had work too lately to be worth asking. The legacy
     * stream may call itself idle while the streams that an event on it would wait for are not. */
    busy |= oldest_of(gpu, stream) != NULL || is_legacy(stream);
    bool entered = sa2a_device_enter(gpu->device) == SA2A_OK;
    if (entered && !busy && sa2a_cu.cuStreamQuery(stream) == SA2A_CU_SUCCESS)
        perform(gpu, &work, SA2A_OK);
    else if (!entered || !record(gpu, stream, &work))
        perform(gpu, &work, SA2A_CU(cuStreamSynchronize, stream));
    if (entered)
        sa2a_device_leave();
}

/* glibc has gettid() only from 2.30. */
static pid_t this_thread(void)
{
    return (pid_t)syscall(SYS_gettid);
}

sa2a_reading_t sa2a_gpu_begin_reading(sa2a_stream_t stream)
{
    return (sa2a_reading_t){
        true, (uintptr_t)stream == SA2A_CU_STREAM_PER_THREAD ? this_thread() : 0, stream};
}

/* No handle names another thread's own stream, but the legacy stream waits for all of those. */
sa2a_stream_t sa2a_gpu_stream_after(const sa2a_reading_t *reading)
{
    if (reading->thread == 0 || reading->thread == this_thread())
        return reading->stream;
    return (sa2a_stream_t)SA2A_CU_STREAM_LEGACY; /* NOLINT(performance-no-int-to-ptr) */
}

/* Retires the fences that have fired, or with `wait` all. True if there were any. */
static bool reap(sa2a_gpu_t *gpu, bool wait)
{
    if (!sa2a_gpu_has_fences(gpu))
        return false;
    bool entered = sa2a_device_enter(gpu->device) == SA2A_OK;
    bool worked = false;
    gpu->queried_ns = sa2a_now_ns();
    int result = SA2A_CU_SUCCESS;
    for (sa2a_list_t *before = &gpu->queues; before->next != &gpu->queues;) {
        fence_t *fence = SA2A_CONTAINER_OF(before->next, fence_t, queue_node);
        if (fence->unrecorded)
            result = SA2A_CU_NOT_READY;
        else if (fence->event != NULL)
            result = wait ? sa2a_cu.cuEventSynchronize(fence->event)
                          : sa2a_cu.cuEventQuery(fence->event);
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
        gpu->hooks.blocks_written(gpu->hooks.arg);
    }
    return worked;
}

static bool gpu_poll(sa2a_poller_t *poller)
{
    sa2a_gpu_t *gpu = SA2A_CONTAINER_OF(poller, sa2a_gpu_t, poller);
    record_runs(gpu, false);
    if (gpu->passes_to_skip == 0)
        return reap(gpu, false);
    gpu->passes_to_skip--;
    return false;
}

static void gpu_catch_up(sa2a_poller_t *poller)
{
    sa2a_gpu_t *gpu = SA2A_CONTAINER_OF(poller, sa2a_gpu_t, poller);
    record_runs(gpu, true);
    gpu->passes_to_skip = 0;
}

static bool gpu_arm(sa2a_poller_t *poller)
{
    sa2a_gpu_t *gpu = SA2A_CONTAINER_OF(poller, sa2a_gpu_t, poller);
    gpu_catch_up(poller);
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

/* ---- Copies, for chunks that cannot be handed over as they are ---- */

/* The first fragment is on the wire while the next crosses the bus. */
#define STAGING_FRAGMENT (2 * SA2A_MIB)

enum { COPIES_PER_BATCH = 128 };

static sa2a_status_t copy_in_fragments(sa2a_gpu_t *gpu, sa2a_stream_t stream, const uint8_t *data,
                                       size_t len, sa2a_fence_work_t work)
{
    sa2a_block_t *target = work.target;
    size_t fragment = work.ep != NULL ? STAGING_FRAGMENT : len;
    target->unwritten = target->size;
    for (size_t offset = 0; offset < len && target->unwritten != SA2A_SPOILED; offset += fragment) {
        size_t left = len - offset;
        if (SA2A_CU(cuMemcpyAsync, target->data + offset, data + offset, sa2a_min(left, fragment),
                    stream) != SA2A_OK)
            spoil(gpu, target);
        /* The last fragment also accounts for the padding at the end of the block. */
        work.written = left > fragment ? fragment : target->size - offset;
        sa2a_gpu_fence(gpu, stream, true, work);
    }
    return target->unwritten != SA2A_SPOILED ? SA2A_OK : sa2a_error_repeat(&gpu->error);
}

static sa2a_status_t queue_copy(sa2a_gpu_t *gpu, const uint8_t *data, size_t len,
                                sa2a_fence_work_t work)
{
    sa2a_status_t status = sa2a_device_enter(gpu->device);
    if (status != SA2A_OK)
        return status;
    sa2a_lane_t lane = work.target->memory == SA2A_MEMORY_DEVICE ? SA2A_LANE_IN : SA2A_LANE_OUT;
    sa2a_stream_t stream;
    status = sa2a_device_stream(gpu->device, lane, &stream);
    if (status == SA2A_OK)
        status = copy_in_fragments(gpu, stream, data, len, work);
    sa2a_device_leave();
    return status;
}

sa2a_status_t sa2a_gpu_copy(sa2a_gpu_t *gpu, sa2a_block_t *source, const uint8_t *data, size_t len,
                            sa2a_memory_kind_t memory, sa2a_endpoint_t *ep, sa2a_block_t **block_p)
{
    sa2a_block_t *target;
    sa2a_status_t status = sa2a_pool_alloc_in(gpu->pool, memory, len, &target);
    if (status != SA2A_OK)
        return status;

    if (memory != SA2A_MEMORY_DEVICE && source->memory != SA2A_MEMORY_DEVICE)
        memcpy(target->data, data, len);
    else
        status = queue_copy(gpu, data, len,
                            (sa2a_fence_work_t){.target = target, .held = source, .ep = ep});
    if (status == SA2A_OK)
        *block_p = target;
    else
        sa2a_block_unref(target);
    return status;
}

typedef struct copies {
    size_t count;
    void *to[COPIES_PER_BATCH];
    const void *from[COPIES_PER_BATCH];
    size_t lens[COPIES_PER_BATCH];
} copies_t;

static sa2a_status_t submit(copies_t *copies, sa2a_stream_t stream)
{
    /* The batch call is missing from older drivers, and refuses the default stream. */
    sa2a_cu_copy_attributes_t attributes = {.source_order = SA2A_CU_SOURCE_IN_STREAM_ORDER};
    size_t first = 0;
    size_t count = copies->count;
    copies->count = 0;
    if (count > 1 && sa2a_cu.cuMemcpyBatchAsync_v2 != NULL &&
        sa2a_cu.cuMemcpyBatchAsync_v2(copies->to, copies->from, copies->lens, count, &attributes,
                                      &first, 1, stream) == SA2A_CU_SUCCESS)
        return SA2A_OK;

    sa2a_status_t status = SA2A_OK;
    for (size_t i = 0; i < count && status == SA2A_OK; i++)
        status = SA2A_CU(cuMemcpyAsync, copies->to[i], copies->from[i], copies->lens[i], stream);
    return status;
}

/* Returns how many of the chunks one copy can take: they follow each other with no gap, as they
 * will in the target, and lie in one allocation. Sets `*len_p` to their total. */
static size_t measure_run(const sa2a_cuda_chunk_t *chunks, size_t n_chunks, size_t alignment,
                          size_t *len_p)
{
    const uint8_t *start = chunks->data;
    size_t n = 1, len = chunks->len, size = 0;
    void *base = NULL;
    for (; n < n_chunks && len % alignment == 0 && chunks[n].data == start + len; n++) {
        if (n == 1 && sa2a_cu.cuMemGetAddressRange_v2(&base, &size, start) != SA2A_CU_SUCCESS)
            break;
        if ((uintptr_t)start + len + chunks[n].len > (uintptr_t)base + size)
            break;
        len += chunks[n].len;
    }
    *len_p = len;
    return n;
}

sa2a_status_t sa2a_gpu_pack(sa2a_gpu_t *gpu, const sa2a_cuda_chunk_t *chunks, size_t n_chunks,
                            size_t alignment, uint8_t *target, sa2a_stream_t stream)
{
    sa2a_status_t status = sa2a_device_enter(gpu->device);
    if (status != SA2A_OK)
        return status;

    copies_t copies; /* too large to clear for each call */
    copies.count = 0;
    for (size_t i = 0, offset = 0, n, len; i < n_chunks && status == SA2A_OK; i += n) {
        n = 1;
        if (chunks[i].len == 0)
            continue;
        n = measure_run(chunks + i, n_chunks - i, alignment, &len);
        copies.to[copies.count] = target + offset;
        copies.from[copies.count] = chunks[i].data;
        copies.lens[copies.count] = len;
        offset = sa2a_align_up(offset + len, alignment);
        if (++copies.count == COPIES_PER_BATCH)
            status = submit(&copies, stream);
    }
    if (status == SA2A_OK)
        status = submit(&copies, stream);
    sa2a_device_leave();
    return status;
}

/* ---- Starting and stopping ---- */

sa2a_status_t sa2a_gpu_create(sa2a_engine_t *engine, sa2a_pool_t *pool, int rank,
                              const sa2a_cuda_params_t *params, sa2a_gpu_hooks_t hooks,
                              sa2a_gpu_t **gpu_p)
{
    sa2a_gpu_t *gpu = malloc(sizeof(*gpu));
    if (gpu == NULL)
        return SA2A_FAIL_NO_MEMORY("a GPU");
    *gpu = (sa2a_gpu_t){.engine = engine,
                        .pool = pool,
                        .hooks = hooks,
                        .rank = rank,
                        .poller = {.poll = gpu_poll, .arm = gpu_arm, .catch_up = gpu_catch_up}};
    sa2a_list_init(&gpu->queues);
    sa2a_list_init(&gpu->runs);
    gpu->alarm.fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    sa2a_status_t status = gpu->alarm.fd < 0 ? SA2A_FAIL_ERRNO(SA2A_ERR_SYSTEM, "timerfd_create")
                                             : sa2a_engine_watch(engine, &gpu->alarm);
    if (status == SA2A_OK)
        status = sa2a_device_open(params, &gpu->device);
    if (status != SA2A_OK) {
        sa2a_close(&gpu->alarm.fd); /* which ends the watch too */
        free(gpu);
        return status;
    }

    sa2a_engine_add_poller(engine, &gpu->poller);
    *gpu_p = gpu;
    return SA2A_OK;
}

void sa2a_gpu_close(sa2a_gpu_t *gpu)
{
    gpu->closed = true;
    record_runs(gpu, true);
    reap(gpu, true);
    for (run_t *run; (run = SA2A_LIST_POP(&gpu->runs, run_t, node)) != NULL;)
        free(run);
    sa2a_list_remove(&gpu->poller.node);
    sa2a_engine_unwatch(gpu->engine, &gpu->alarm);
    sa2a_close(&gpu->alarm.fd);
}

void sa2a_gpu_destroy(sa2a_gpu_t *gpu)
{
    sa2a_cache_trim(&gpu->fences);
    sa2a_device_unref(gpu->device);
    free(gpu);
}
