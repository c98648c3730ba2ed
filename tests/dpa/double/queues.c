/* The host's calls on the queues that wake a DPA thread. */
#include "dpa/double/state.h"

/* ---- Completions ---- */

doca_error_t doca_dpa_completion_create(struct doca_dpa *dpa, unsigned depth,
                                        struct doca_dpa_completion **queue_p)
{
    CHECK_LE(depth, MAX_COMPLETIONS);
    doca_error_t result = double_create(__func__, &dpa->base, sizeof(**queue_p), queue_p);
    if (result == DOCA_SUCCESS) {
        (*queue_p)->depth = depth;
        (*queue_p)->armed = true;
        (*queue_p)->base.required = HAS_OWNER;
        double_seat(dpa, COMPLETIONS, &(*queue_p)->base);
    }
    return result;
}

doca_error_t doca_dpa_completion_set_thread(struct doca_dpa_completion *queue,
                                            struct doca_dpa_thread *thread)
{
    queue->thread = thread;
    return double_configure(__func__, &queue->base, HAS_OWNER, &thread->base);
}

doca_error_t doca_dpa_completion_start(struct doca_dpa_completion *queue)
{
    return double_start(__func__, &queue->base);
}

doca_error_t doca_dpa_completion_get_dpa_handle(struct doca_dpa_completion *queue,
                                                uint64_t *handle_p)
{
    return double_get_handle(__func__, &queue->base, handle_p);
}

doca_error_t doca_dpa_completion_destroy(struct doca_dpa_completion *queue)
{
    return double_destroy(__func__, &queue->base);
}

/* ---- Notifications ---- */

doca_error_t
doca_dpa_notification_completion_create(struct doca_dpa *dpa, struct doca_dpa_thread *thread,
                                        struct doca_dpa_notification_completion **waker_p)
{
    doca_error_t result = double_create(__func__, &thread->base, sizeof(**waker_p), waker_p);
    if (result == DOCA_SUCCESS) {
        (*waker_p)->thread = thread;
        double_seat(dpa, WAKER, &(*waker_p)->base);
    }
    return result;
}

doca_error_t doca_dpa_notification_completion_start(struct doca_dpa_notification_completion *waker)
{
    return double_start(__func__, &waker->base);
}

doca_error_t
doca_dpa_notification_completion_get_dpa_handle(struct doca_dpa_notification_completion *waker,
                                                uint64_t *handle_p)
{
    return double_get_handle(__func__, &waker->base, handle_p);
}

doca_error_t
doca_dpa_notification_completion_destroy(struct doca_dpa_notification_completion *waker)
{
    return double_destroy(__func__, &waker->base);
}

/* ---- Asynchronous operations ---- */

doca_error_t doca_dpa_async_ops_create(struct doca_dpa *dpa, unsigned depth, uint64_t user_data,
                                       struct doca_dpa_async_ops **ops_p)
{
    CHECK_EQ(depth, 1);
    doca_error_t result = double_create(__func__, &dpa->base, sizeof(**ops_p), ops_p);
    if (result == DOCA_SUCCESS) {
        (*ops_p)->user_data = (uint32_t)user_data;
        (*ops_p)->base.required = HAS_OWNER;
        double_seat(dpa, OPS, &(*ops_p)->base);
    }
    return result;
}

doca_error_t doca_dpa_async_ops_attach(struct doca_dpa_async_ops *ops,
                                       struct doca_dpa_completion *queue)
{
    ops->completions = queue;
    return double_configure(__func__, &ops->base, HAS_OWNER, &queue->base);
}

doca_error_t doca_dpa_async_ops_start(struct doca_dpa_async_ops *ops)
{
    return double_start(__func__, &ops->base);
}

doca_error_t doca_dpa_async_ops_get_dpa_handle(struct doca_dpa_async_ops *ops, uint64_t *handle_p)
{
    return double_get_handle(__func__, &ops->base, handle_p);
}

doca_error_t doca_dpa_async_ops_destroy(struct doca_dpa_async_ops *ops)
{
    double_lock();
    if (ops->event != NULL) {
        ops->event->waiter = NULL;
        ops->event->base.n_users--;
    }
    doca_error_t result = double_destroy(__func__, &ops->base);
    double_unlock();
    return result;
}
