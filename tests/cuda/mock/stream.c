/* The mock driver's streams and events, and the thread that does their work. */
#include "state.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_DELAY_US = 100, LONGEST_BURST = 8 };

struct CUstream_st {
    sa2a_list_t node;
    int gpu;
    bool users;
    bool had_event;
    bool per_thread; /* work on the legacy stream waits for such a one */
    sa2a_list_t queue;
};

struct CUevent_st {
    int gpu;
    bool recorded;
    bool pending;
};

/* An event, a copy to `kernel.data`, or a kernel. */
typedef struct work {
    sa2a_list_t node;
    uint64_t number; /* in the order of queuing, over all streams */
    sa2a_cu_event_t event;
    const void *from;
    mock_kernel_t kernel;
} work_t;

static sa2a_list_t streams = {&streams, &streams};
static size_t n_events;
static bool worker_runs;
static uint64_t n_queued;

/* The default streams are made at their first use. */
static sa2a_stream_t legacy;
static _Thread_local sa2a_stream_t threads_own;

/* ---- Doing the work ---- */

static void perform(int gpu, const work_t *work)
{
    const mock_kernel_t *kernel = &work->kernel;
    if (kernel->len == 0)
        return;
    void *bytes = mock_resolve(gpu, kernel->data, kernel->len, kernel->writes);
    if (work->from != NULL)
        memcpy(bytes, mock_resolve(gpu, work->from, kernel->len, false), kernel->len);
    else
        kernel->run(bytes, kernel->len, kernel->seed);
}

static void finish(work_t *work)
{
    if (work->event != NULL)
        work->event->pending = false;
    free(work);
}

/* Says whether any stream, or any per-thread one, has work that was queued before `number`. */
static bool has_work_before(uint64_t number, bool per_thread_only)
{
    SA2A_LIST_FOREACH (struct CUstream_st, stream, &streams, node) {
        const work_t *first = SA2A_LIST_FIRST(&stream->queue, work_t, node);
        if (first != NULL && first->number < number && (stream->per_thread || !per_thread_only))
            return true;
    }
    return false;
}

void mock_wait_for_device(void)
{
    for (uint64_t number = n_queued; has_work_before(number, false);)
        mock_pause(LONGEST_DELAY_US);
}

static void advance(sa2a_stream_t stream, unsigned n_steps)
{
    for (unsigned step = 0; step < n_steps; step++) {
        work_t *work = SA2A_LIST_FIRST(&stream->queue, work_t, node);
        if (work == NULL || (work->kernel.gate != NULL && !*work->kernel.gate) ||
            (stream == legacy && has_work_before(work->number, true)))
            return;
        perform(stream->gpu, work);
        finish(SA2A_LIST_POP(&stream->queue, work_t, node));
    }
}

/* Not rand_r(), which the harness replaces under ThreadSanitizer. */
static unsigned draw(unsigned bound)
{
    static uint32_t state;
    state = state * 1664525U + 1013904223U;
    return (state >> 16) % bound;
}

static void *run_worker(void *arg)
{
    MOCK_LOCKED;
    while (!sa2a_list_empty(&streams)) {
        mock_pause(draw(LONGEST_DELAY_US));
        SA2A_LIST_FOREACH (struct CUstream_st, stream, &streams, node) {
            if (draw(2) == 0)
                advance(stream, 1 + draw(LONGEST_BURST));
        }
    }
    worker_runs = false;
    return arg;
}

void mock_lose_queued_work(void)
{
    SA2A_LIST_FOREACH (struct CUstream_st, stream, &streams, node) {
        for (work_t *work; (work = SA2A_LIST_POP(&stream->queue, work_t, node)) != NULL;)
            finish(work);
    }
}

static void enqueue(sa2a_stream_t stream, work_t model)
{
    work_t *work = mock_new(sizeof(*work));
    *work = model;
    work->number = n_queued++;
    stream->had_event |= model.event != NULL;
    sa2a_list_append(&stream->queue, &work->node);
}

/* ---- Streams ---- */

static sa2a_stream_t stream_create(int gpu, bool users)
{
    sa2a_stream_t stream = mock_new(sizeof(*stream));
    *stream = (struct CUstream_st){.gpu = gpu, .users = users};
    sa2a_list_init(&stream->queue);
    sa2a_list_append(&streams, &stream->node);
    pthread_t worker;
    if (!worker_runs)
        MOCK_REQUIRE(pthread_create(&worker, NULL, run_worker, NULL) == 0 &&
                         pthread_detach(worker) == 0,
                     "no thread");
    worker_runs = true;
    return stream;
}

static void stream_destroy(sa2a_stream_t stream)
{
    MOCK_REQUIRE(sa2a_list_empty(&stream->queue), "the stream still has work");
    sa2a_list_remove(&stream->node);
    free(stream);
}

/* Returns the stream that a handle means on this thread. */
static sa2a_stream_t named_by(sa2a_stream_t handle)
{
    bool per_thread = (uintptr_t)handle == SA2A_CU_STREAM_PER_THREAD;
    bool is_legacy = (uintptr_t)handle == SA2A_CU_STREAM_LEGACY ||
                     (handle == NULL && mock_settings.allows_stream_0);
    if (!per_thread && !is_legacy)
        return handle;
    sa2a_stream_t *stream = per_thread ? &threads_own : &legacy;
    if (*stream == NULL) {
        *stream = stream_create(MOCK_GPU, true);
        (*stream)->per_thread = per_thread;
    }
    return *stream;
}

static void require_usable(sa2a_stream_t stream)
{
    SA2A_LIST_FOREACH (struct CUstream_st, known, &streams, node) {
        if (known == stream && (known->gpu == mock_current_gpu() || mock_context_was_refused()))
            return;
    }
    mock_abort(__func__, "the default stream, a destroyed one, or that of another context");
}

/* sa2a_cuda_copy_to_host() blocks, on a stream that it has made for that alone. */
static bool is_private(sa2a_stream_t stream)
{
    return !stream->users && !stream->had_event;
}

static void drain(sa2a_stream_t stream)
{
    while (!sa2a_list_empty(&stream->queue))
        mock_pause(LONGEST_DELAY_US);
}

const char *mock_stream_leak(void)
{
    SA2A_LIST_FOREACH (struct CUstream_st, stream, &streams, node) {
        if (!stream->users)
            return "a stream";
    }
    return n_events > 0 ? "an event" : NULL;
}

sa2a_stream_t mock_stream_create(int gpu)
{
    MOCK_LOCKED;
    return stream_create(gpu, true);
}

void mock_stream_wait(sa2a_stream_t stream)
{
    MOCK_LOCKED;
    drain(named_by(stream));
}

void mock_stream_destroy(sa2a_stream_t stream)
{
    MOCK_LOCKED;
    stream_destroy(stream);
}

void mock_launch(sa2a_stream_t stream, mock_kernel_t kernel)
{
    MOCK_LOCKED;
    stream = named_by(stream);
    MOCK_REQUIRE(kernel.len == 0 || !mock_is_pageable(kernel.data, kernel.len),
                 "a kernel is given pageable memory");
    if (!mock_crashed)
        enqueue(stream, (work_t){.kernel = kernel});
    else if (!kernel.writes)
        perform(stream->gpu, &(work_t){.kernel = kernel});
}

int cuStreamCreate(sa2a_stream_t *stream_p, unsigned flags)
{
    MOCK_CALL(MOCK_WORK);
    MOCK_REQUIRE(flags == SA2A_CU_STREAM_NON_BLOCKING, "it would wait for the default stream");
    *stream_p = stream_create(mock_current_gpu(), false);
    return SA2A_CU_SUCCESS;
}

int cuStreamDestroy_v2(sa2a_stream_t stream)
{
    MOCK_CALL(MOCK_IN_CONTEXT);
    require_usable(stream);
    MOCK_REQUIRE(!stream->users, "the stream is the user's");
    stream_destroy(stream);
    return SA2A_CU_SUCCESS;
}

int cuStreamQuery(sa2a_stream_t stream)
{
    MOCK_CALL(MOCK_WORK);
    require_usable(stream = named_by(stream));
    mock_tally.stream_queries++;
    return sa2a_list_empty(&stream->queue) ? SA2A_CU_SUCCESS : SA2A_CU_NOT_READY;
}

int cuStreamSynchronize(sa2a_stream_t stream)
{
    MOCK_CALL(MOCK_IN_CONTEXT | MOCK_CRASHABLE);
    require_usable(stream = named_by(stream));
    MOCK_REQUIRE(mock_may_wait() || is_private(stream), "a thread is blocked");
    drain(stream);
    return mock_crashed ? MOCK_ILLEGAL_ADDRESS : SA2A_CU_SUCCESS;
}

/* ---- Events ---- */

int cuEventCreate(sa2a_cu_event_t *event_p, unsigned flags)
{
    MOCK_CALL(MOCK_WORK);
    MOCK_REQUIRE(flags == SA2A_CU_EVENT_DISABLE_TIMING, "a timed event is slower");
    *event_p = mock_new(sizeof(**event_p));
    (*event_p)->gpu = mock_current_gpu();
    n_events++;
    mock_tally.events_made++;
    return SA2A_CU_SUCCESS;
}

int cuEventDestroy_v2(sa2a_cu_event_t event)
{
    MOCK_CALL(MOCK_IN_CONTEXT);
    MOCK_REQUIRE(!event->pending, "the event has not fired");
    n_events--;
    free(event);
    return SA2A_CU_SUCCESS;
}

int cuEventRecord(sa2a_cu_event_t event, sa2a_stream_t stream)
{
    MOCK_CALL(MOCK_WORK);
    require_usable(stream = named_by(stream));
    MOCK_REQUIRE(event->gpu == stream->gpu, "the event is of another context");
    MOCK_REQUIRE(!event->pending, "the event has not fired");
    event->recorded = event->pending = true;
    enqueue(stream, (work_t){.event = event});
    return SA2A_CU_SUCCESS;
}

int cuEventQuery(sa2a_cu_event_t event)
{
    MOCK_CALL(MOCK_IN_CONTEXT | MOCK_CRASHABLE);
    MOCK_REQUIRE(event->recorded, "the event was never recorded");
    return event->pending ? SA2A_CU_NOT_READY : SA2A_CU_SUCCESS;
}

int cuEventSynchronize(sa2a_cu_event_t event)
{
    MOCK_CALL(MOCK_IN_CONTEXT | MOCK_CRASHABLE);
    MOCK_REQUIRE(mock_may_wait() || !event->pending, "a thread is blocked");
    while (event->pending)
        mock_pause(LONGEST_DELAY_US);
    return mock_crashed ? MOCK_ILLEGAL_ADDRESS : SA2A_CU_SUCCESS;
}

/* ---- Copies ---- */

static void enqueue_copy(void *to, const void *from, size_t len, sa2a_stream_t stream)
{
    require_usable(stream = named_by(stream));
    MOCK_REQUIRE(from != NULL && len > 0, "an empty copy");
    MOCK_REQUIRE(!mock_is_pageable(to, len) || is_private(stream),
                 "a copy to pageable memory blocks the thread");
    enqueue(stream, (work_t){.from = from, .kernel = {.data = to, .len = len, .writes = true}});
}

int cuMemcpyAsync(void *to, const void *from, size_t len, sa2a_stream_t stream)
{
    MOCK_CALL(MOCK_WORK);
    enqueue_copy(to, from, len, stream);
    mock_tally.copies++;
    return SA2A_CU_SUCCESS;
}

int cuMemcpyBatchAsync_v2(void **to, const void **from, size_t *lens, size_t count,
                          sa2a_cu_copy_attributes_t *attributes, size_t *attribute_starts,
                          size_t n_attributes, sa2a_stream_t stream)
{
    MOCK_CALL(MOCK_WORK);
    if (mock_settings.no_batches)
        return MOCK_NOT_SUPPORTED;
    MOCK_REQUIRE(n_attributes == 1 && attribute_starts[0] == 0 &&
                     attributes->source_order == SA2A_CU_SOURCE_IN_STREAM_ORDER,
                 "the sources could be read before they are written");
    for (size_t i = count; i-- > 0;) /* a batch has no order of its own */
        enqueue_copy(to[i], from[i], lens[i], stream);
    mock_tally.batches++;
    return SA2A_CU_SUCCESS;
}
