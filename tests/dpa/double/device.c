/* The calls of device code, other than those on the window. The card's lock is held throughout. */
#include "dpa/double/state.h"

static void *part_named(uint64_t handle, part_t part)
{
    struct doca_dpa *dpa = double_device_call();
    for (size_t i = 0; i < MAX_PARTS; i++) {
        object_t *object = dpa->parts[i];
        if (object != NULL && (uintptr_t)object == handle && object->part == part &&
            object->started) {
            double_require(object->context == dpa || object->context == dpa->selected,
                           "a part of an extended context that was not selected");
            return object;
        }
    }
    FAIL("the double objects to a handle of nothing that is running");
}

/* ---- The thread ---- */

void doca_dpa_dev_device_set(uint64_t handle)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): a handle is the object's address */
    double_device_call()->selected = (const struct doca_dpa *)(uintptr_t)handle;
}

void doca_dpa_dev_thread_reschedule(void)
{
    struct doca_dpa *dpa = double_device_call();
    double_require(dpa->refreshed, "going to sleep on a stale view of the host");
    dpa->ended = true;
}

void doca_dpa_dev_thread_finish(void)
{
    struct doca_dpa *dpa = double_device_call();
    struct doca_dpa_thread *thread = double_part(dpa, THREAD);
    thread->runnable = false;
    dpa->ended = true;
}

void doca_dpa_dev_thread_notify(uint64_t handle)
{
    const struct doca_dpa_notification_completion *waker = part_named(handle, WAKER);
    waker->thread->triggered = true;
}

/* ---- Completions ---- */

int doca_dpa_dev_get_completion(uint64_t handle, doca_dpa_dev_completion_element_t *element_p)
{
    struct doca_dpa_completion *queue = part_named(handle, COMPLETIONS);
    if (queue->n_fetched == queue->n_raised)
        return 0;
    *element_p = (doca_dpa_dev_completion_element_t){queue, queue->n_fetched++};
    const completion_t *completion = &queue->queue[element_p->number % MAX_COMPLETIONS];
    struct doca_rdma *rdma = double_part(double_device_call(), RDMA);
    if (completion->ops != NULL)
        completion->ops->full = false;
    else if (rdma->connections[completion->user_data].serial == completion->serial)
        rdma->connections[completion->user_data].n_freed = completion->n_freed;
    return 1;
}

static const completion_t *completion_of(doca_dpa_dev_completion_element_t element)
{
    const struct doca_dpa_completion *queue = element.queue;
    double_device_call();
    double_require(element.number - queue->n_acked < queue->n_fetched - queue->n_acked,
                   "reading a completion that it does not hold");
    return &queue->queue[element.number % MAX_COMPLETIONS];
}

doca_dpa_dev_completion_type_t
doca_dpa_dev_get_completion_type(doca_dpa_dev_completion_element_t element)
{
    return completion_of(element)->type;
}

uint32_t doca_dpa_dev_get_completion_user_data(doca_dpa_dev_completion_element_t element)
{
    return completion_of(element)->user_data;
}

uint32_t doca_dpa_dev_get_completion_immediate(doca_dpa_dev_completion_element_t element)
{
    return completion_of(element)->immediate;
}

uint32_t doca_dpa_dev_rdma_completion_get_wr_index(doca_dpa_dev_completion_element_t element)
{
    return completion_of(element)->position;
}

void doca_dpa_dev_completion_ack(uint64_t handle, uint64_t count)
{
    struct doca_dpa_completion *queue = part_named(handle, COMPLETIONS);
    double_require(count == 1, "acknowledging several completions, which may free none");
    if (double_require(count <= queue->n_fetched - queue->n_acked, "acknowledging too much"))
        queue->n_acked += (unsigned)count;
}

void doca_dpa_dev_completion_request_notification(uint64_t handle)
{
    struct doca_dpa_completion *queue = part_named(handle, COMPLETIONS);
    queue->armed = true;
}

/* ---- RDMA ---- */

static void post(uint64_t handle, uint32_t id, request_t request)
{
    struct doca_rdma *rdma = part_named(handle, RDMA);
    struct doca_rdma_connection *connection = &rdma->connections[id % MAX_CONNECTIONS];
    if (!double_require(id < MAX_CONNECTIONS && connection->connected, "a post on no connection") ||
        !double_require(request.len > 0, "a length of 0, which a card may take for 2 GiB") ||
        !double_require(connection->n_posted - connection->n_freed < rdma->send_depth,
                        "a full send queue"))
        return;
    connection->queue[connection->n_posted++ % MAX_SEND_DEPTH] = request;
    if (request.flags & DOCA_DPA_DEV_SUBMIT_FLAG_FLUSH)
        connection->n_flushed = connection->n_posted;
}

void doca_dpa_dev_rdma_post_send_imm(uint64_t handle, uint32_t id, uint32_t key, uint64_t address,
                                     size_t len, uint32_t immediate, uint32_t flags)
{
    post(handle, id, (request_t){false, flags, immediate, key, 0, address, 0, len});
}

void doca_dpa_dev_rdma_post_write(uint64_t handle, uint32_t id, uint32_t to_key, uint64_t to,
                                  uint32_t key, uint64_t address, size_t len, uint32_t flags)
{
    post(handle, id, (request_t){true, flags, 0, key, to_key, address, to, len});
}

/* An entry is free once it has been filled, as NVIDIA's samples assume. */
void doca_dpa_dev_rdma_post_receive(uint64_t handle, uint32_t key, uint64_t address, size_t len)
{
    struct doca_rdma *rdma = part_named(handle, RDMA);
    if (double_require(rdma->n_stocked - rdma->n_filled < rdma->receive_depth,
                       "a full receive queue"))
        rdma->receives[rdma->n_stocked++ % MAX_RECEIVE_DEPTH] =
            (request_t){.key = key, .address = address, .len = len};
}

/* ---- Sync events ---- */

static struct doca_sync_event *event_named(uint64_t handle, unsigned role)
{
    struct doca_sync_event *event = part_named(handle, EVENT);
    double_require(event->base.settings & role, "using an event in a role that it was not given");
    return event;
}

void doca_dpa_dev_sync_event_get(uint64_t handle, uint64_t *value_p)
{
    *value_p = event_named(handle, DPA_SUBSCRIBES)->value;
}

void doca_dpa_dev_sync_event_update_set(uint64_t handle, uint64_t value)
{
    struct doca_sync_event *event = event_named(handle, DPA_PUBLISHES);
    double_require(!double_window_is_dirty(&event->dpa->window),
                   "announcing stores that the host cannot see");
    double_event_set(event, value);
}

void doca_dpa_dev_sync_event_post_wait_ne(uint64_t ops_handle, uint64_t handle, uint64_t value)
{
    struct doca_dpa_async_ops *ops = part_named(ops_handle, OPS);
    if (!double_require(!ops->full, "a full queue of operations"))
        return;
    ops->full = true;
    ops->event = event_named(handle, DPA_SUBSCRIBES);
    ops->event->base.n_users++;
    ops->event->waiter = ops;
    ops->value = value;
    double_event_set(ops->event, ops->event->value);
}
