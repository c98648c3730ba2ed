/* Sync events, and the progress engine through which the host waits for one. */
#include "dpa/double/state.h"

#include <sys/eventfd.h>
#include <unistd.h>

struct doca_task {
    struct doca_sync_event *event; /* NULL while it is free */
    bool submitted;
    doca_error_t status;
};

struct doca_sync_event_task_wait_neq {
    struct doca_task task;
    uint64_t value;
    union doca_data user_data;
};

struct doca_pe {
    object_t base;
    int fd;
    bool armed;
    enum doca_pe_event_mode mode;
    struct doca_sync_event *event;
    struct doca_sync_event_task_wait_neq wait;
};

static void end_wait(struct doca_sync_event *event)
{
    struct doca_dpa_async_ops *ops = event->waiter;
    event->waiter = NULL;
    event->base.n_users--;
    ops->event = NULL;
    double_complete(
        ops->completions,
        (completion_t){the_double.fails_waits ? DOCA_DPA_DEV_COMP_SEND_ERR : DOCA_DPA_DEV_COMP_SEND,
                       ops->user_data, .ops = ops});
}

void double_event_set(struct doca_sync_event *event, uint64_t value)
{
    struct doca_pe *engine = event->engine;
    event->value = value;
    if (event->waiter != NULL && event->waiter->value != value)
        end_wait(event);
    if (engine != NULL && engine->armed && engine->wait.task.submitted &&
        engine->wait.value != value) {
        engine->armed = false;
        eventfd_write(engine->fd, 1);
    }
}

static bool is_awaited(object_t *object)
{
    return !double_require(object->n_users == 0,
                           "stopping an event with a wait that may never end");
}

doca_error_t doca_sync_event_create(struct doca_sync_event **event_p)
{
    doca_error_t result = double_create(__func__, NULL, sizeof(**event_p), event_p);
    if (result == DOCA_SUCCESS) {
        (*event_p)->base.required = HAS_DATAPATH;
        (*event_p)->base.winding_down = is_awaited;
    }
    return result;
}

/* An event has one publisher and one subscriber. */
static doca_error_t add_location(const char *call, struct doca_sync_event *event, unsigned role,
                                 object_t *place)
{
    const unsigned publishers = CPU_PUBLISHES | DPA_PUBLISHES;
    unsigned rivals = role & publishers ? publishers : CPU_SUBSCRIBES | DPA_SUBSCRIBES;
    double_require(!(event->base.settings & rivals), call);
    return double_configure(call, &event->base, role, place);
}

static doca_error_t add_dpa(const char *call, struct doca_sync_event *event, struct doca_dpa *dpa,
                            unsigned role)
{
    double_require(dpa->root == dpa, "an event on an extended context");
    event->dpa = dpa;
    double_seat(dpa, EVENT, &event->base);
    return add_location(call, event, role | HAS_DATAPATH, &dpa->base);
}

doca_error_t doca_sync_event_add_publisher_location_dpa(struct doca_sync_event *event,
                                                        struct doca_dpa *dpa)
{
    return add_dpa(__func__, event, dpa, DPA_PUBLISHES);
}

doca_error_t doca_sync_event_add_subscriber_location_dpa(struct doca_sync_event *event,
                                                         struct doca_dpa *dpa)
{
    return add_dpa(__func__, event, dpa, DPA_SUBSCRIBES);
}

doca_error_t doca_sync_event_add_publisher_location_cpu(struct doca_sync_event *event,
                                                        struct doca_dev *device)
{
    return add_location(__func__, event, CPU_PUBLISHES, &device->base);
}

doca_error_t doca_sync_event_add_subscriber_location_cpu(struct doca_sync_event *event,
                                                         struct doca_dev *device)
{
    return add_location(__func__, event, CPU_SUBSCRIBES, &device->base);
}

doca_error_t doca_sync_event_start(struct doca_sync_event *event)
{
    return double_start(__func__, &event->base);
}

doca_error_t doca_sync_event_get_dpa_handle(struct doca_sync_event *event, struct doca_dpa *dpa,
                                            uint64_t *handle_p)
{
    double_require(dpa == event->dpa, __func__);
    return double_get_handle(__func__, &event->base, handle_p);
}

doca_error_t doca_sync_event_get(struct doca_sync_event *event, uint64_t *value_p)
{
    double_lock();
    *value_p = event->value;
    double_unlock();
    return double_admit(__func__, event->base.started && (event->base.settings & CPU_SUBSCRIBES));
}

doca_error_t doca_sync_event_update_set(struct doca_sync_event *event, uint64_t value)
{
    /* DOCA's guide lets only the publisher do this, but a subscriber is reported to succeed. */
    bool last_resort = the_double.crashed || the_double.fails_waits;
    doca_error_t result = double_admit(
        __func__, event->base.started && ((event->base.settings & CPU_PUBLISHES) || last_resort));
    if (result != DOCA_SUCCESS)
        return result;
    double_lock();
    double_event_set(event, value);
    double_unlock();
    double_kick(event->dpa);
    return DOCA_SUCCESS;
}

doca_error_t doca_sync_event_destroy(struct doca_sync_event *event)
{
    double_require(event->engine == NULL || !event->base.started, __func__);
    return double_destroy(__func__, &event->base);
}

/* ---- As a context ---- */

struct doca_ctx *doca_sync_event_as_ctx(struct doca_sync_event *event)
{
    event->base.required |= CPU_SUBSCRIBES | HAS_CALLBACKS | HAS_OWNER;
    return &event->base;
}

doca_error_t doca_sync_event_task_wait_neq_set_conf(
    struct doca_sync_event *event, doca_sync_event_task_wait_neq_completion_cb_t on_success,
    doca_sync_event_task_wait_neq_completion_cb_t on_error, uint32_t n_tasks)
{
    CHECK_EQ(n_tasks, 1);
    event->on_success = on_success;
    event->on_error = on_error;
    return double_configure(__func__, &event->base, HAS_CALLBACKS, NULL);
}

doca_error_t doca_sync_event_task_wait_neq_alloc_init(struct doca_sync_event *event, uint64_t value,
                                                      uint64_t mask, union doca_data user_data,
                                                      struct doca_sync_event_task_wait_neq **wait_p)
{
    doca_error_t result = double_admit(__func__, event->base.started && event->base.n_users == 0 &&
                                                     mask == UINT64_MAX);
    if (result != DOCA_SUCCESS)
        return result;
    double_lock();
    event->base.n_users++;
    *wait_p = &event->engine->wait;
    **wait_p = (struct doca_sync_event_task_wait_neq){{event}, value, user_data};
    double_unlock();
    return DOCA_SUCCESS;
}

struct doca_task *
doca_sync_event_task_wait_neq_as_doca_task(struct doca_sync_event_task_wait_neq *wait)
{
    return &wait->task;
}

doca_error_t doca_task_submit(struct doca_task *task)
{
    double_lock();
    doca_error_t result = double_admit(__func__, task->event != NULL && !task->submitted);
    task->submitted |= result == DOCA_SUCCESS;
    double_unlock();
    return result;
}

doca_error_t doca_task_get_status(const struct doca_task *task)
{
    return task->status;
}

void doca_task_free(struct doca_task *task)
{
    double_require(!task->submitted, __func__);
    task->event->base.n_users--;
    task->event = NULL;
}

/* ---- The engine ---- */

doca_error_t doca_pe_create(struct doca_pe **engine_p)
{
    doca_error_t result = double_create(__func__, NULL, sizeof(**engine_p), engine_p);
    if (result == DOCA_SUCCESS) {
        (*engine_p)->base.started = true;
        (*engine_p)->fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    }
    return result;
}

doca_error_t doca_pe_set_event_mode(struct doca_pe *engine, enum doca_pe_event_mode mode)
{
    engine->mode = mode;
    return double_admit(__func__, true);
}

doca_error_t doca_pe_connect_ctx(struct doca_pe *engine, struct doca_ctx *context)
{
    engine->event = (struct doca_sync_event *)context;
    engine->event->engine = engine;
    return double_configure(__func__, context, HAS_OWNER, &engine->base);
}

doca_error_t doca_pe_get_notification_handle(const struct doca_pe *engine,
                                             doca_notification_handle_t *fd_p)
{
    *fd_p = engine->fd;
    return double_admit(__func__, true);
}

/* Only what happens after this raises the descriptor, and only once. The default mode would need
 * doca_pe_clear_notification() before the engine reported anything again. */
doca_error_t doca_pe_request_notification(struct doca_pe *engine)
{
    eventfd_t count;
    doca_error_t result = double_admit(__func__, engine->mode == DOCA_PE_EVENT_MODE_PROGRESS_ALL);
    double_lock();
    eventfd_read(engine->fd, &count);
    engine->armed = result == DOCA_SUCCESS;
    double_unlock();
    return result;
}

/* Does one thing: it ends the wait, or else the stop. */
uint8_t doca_pe_progress(struct doca_pe *engine)
{
    struct doca_sync_event_task_wait_neq *wait = &engine->wait;
    struct doca_sync_event *event = engine->event;
    double_lock();
    bool ended = wait->task.submitted && event->value != wait->value;
    wait->task.submitted &= !ended;
    double_unlock();
    if (ended) {
        wait->task.status = double_admit("a wait for the host event", true);
        (wait->task.status == DOCA_SUCCESS ? event->on_success : event->on_error)(
            wait, wait->user_data, (union doca_data){NULL});
        return true;
    }
    bool stopped = event->base.stopping && event->base.n_users == 0;
    event->base.stopping &= !stopped;
    return stopped;
}

doca_error_t doca_pe_destroy(struct doca_pe *engine)
{
    if (engine->base.n_users == 0)
        close(engine->fd);
    return double_destroy(__func__, &engine->base);
}
