/* The host's calls on a DPA context, its heap and its thread. */
#include "dpa/double/state.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* What dpacc would define. Here the device code is simply linked in. */
static struct doca_dpa_app {
    char unused;
} app;
struct doca_dpa_app *sa2a_dpa_app = &app;

doca_error_t doca_dpa_create(struct doca_dev *device, struct doca_dpa **dpa_p)
{
    double_require(device->is_pf, "a DPA context on no physical function");
    doca_error_t result = double_create(__func__, &device->base, sizeof(**dpa_p), dpa_p);
    if (result == DOCA_SUCCESS) {
        (*dpa_p)->base.required = HAS_APP;
        (*dpa_p)->device = device;
        (*dpa_p)->root = *dpa_p;
    }
    return result;
}

doca_error_t doca_dpa_device_extend(struct doca_dpa *dpa, struct doca_dev *device,
                                    struct doca_dpa **extended_p)
{
    double_require(dpa->root == dpa && !device->is_pf, __func__);
    doca_error_t result = double_create(__func__, &dpa->base, sizeof(**extended_p), extended_p);
    if (result == DOCA_SUCCESS) {
        (*extended_p)->base.started = true;
        (*extended_p)->device = device;
        (*extended_p)->root = dpa;
    }
    return result;
}

doca_error_t doca_dpa_get_dpa_handle(struct doca_dpa *dpa, uint64_t *handle_p)
{
    return double_get_handle(__func__, &dpa->base, handle_p);
}

doca_error_t doca_dpa_set_app(struct doca_dpa *dpa, struct doca_dpa_app *given)
{
    return double_configure(__func__, &dpa->base, given == &app ? HAS_APP : 0, NULL);
}

doca_error_t doca_dpa_start(struct doca_dpa *dpa)
{
    doca_error_t result = double_start(__func__, &dpa->base);
    if (result == DOCA_SUCCESS) {
        dpa->kick = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
        CHECK(dpa->kick >= 0 && pthread_create(&dpa->card, NULL, double_card_main, dpa) == 0);
    }
    return result;
}

doca_error_t doca_dpa_destroy(struct doca_dpa *dpa)
{
    if (dpa->root == dpa && dpa->base.started && dpa->base.n_users == 0) {
        double_lock();
        dpa->stopping = true;
        double_kick(dpa);
        double_unlock();
        pthread_join(dpa->card, NULL);
        close(dpa->kick);
        free(dpa->window.view);
    }
    return double_destroy(__func__, &dpa->base);
}

doca_error_t doca_dpa_peek_at_last_error(const struct doca_dpa *dpa)
{
    return dpa->base.started && !the_double.crashed ? DOCA_SUCCESS : DOCA_ERROR_BAD_STATE;
}

/* The function takes one argument. */
doca_error_t doca_dpa_rpc(struct doca_dpa *dpa, doca_dpa_func_t *function, uint64_t *value_p, ...)
{
    va_list args;
    va_start(args, value_p);
    uint64_t argument = va_arg(args, uint64_t);
    va_end(args);
    doca_error_t result = double_admit(__func__, dpa->base.started);
    if (result != DOCA_SUCCESS)
        return result;
    double_lock();
    double_enter_device(dpa->root);
    *value_p = ((uint64_t(*)(uint64_t))function)(argument);
    double_leave_device();
    double_kick(dpa);
    double_unlock();
    return DOCA_SUCCESS;
}

/* ---- The heap ---- */

doca_error_t doca_dpa_mem_alloc(struct doca_dpa *dpa, size_t len, doca_dpa_dev_uintptr_t *address_p)
{
    doca_error_t result = double_admit(__func__, dpa->base.started && dpa->heap == NULL);
    if (result != DOCA_SUCCESS)
        return result;
    dpa->heap = memset(check_calloc(1, len), 0xa5, len);
    dpa->heap_len = len;
    dpa->base.n_users++;
    the_double.n_objects++;
    *address_p = (uintptr_t)dpa->heap;
    return DOCA_SUCCESS;
}

doca_error_t doca_dpa_mem_free(struct doca_dpa *dpa, doca_dpa_dev_uintptr_t address)
{
    if (!double_require(address == (uintptr_t)dpa->heap && double_part(dpa->root, THREAD) == NULL,
                        __func__))
        return DOCA_ERROR_BAD_STATE;
    free(dpa->heap);
    dpa->heap = NULL;
    dpa->base.n_users--;
    the_double.n_objects--;
    return DOCA_SUCCESS;
}

static doca_error_t admit_range(const char *call, const struct doca_dpa *dpa, uint64_t address,
                                size_t len)
{
    uint64_t offset = address - (uintptr_t)dpa->heap;
    return double_admit(call, offset <= dpa->heap_len && len <= dpa->heap_len - offset);
}

doca_error_t doca_dpa_memset(struct doca_dpa *dpa, doca_dpa_dev_uintptr_t to, int byte, size_t len)
{
    doca_error_t result = admit_range(__func__, dpa, to, len);
    if (result == DOCA_SUCCESS)
        memset(dpa->heap + (to - (uintptr_t)dpa->heap), byte, len);
    return result;
}

doca_error_t doca_dpa_h2d_memcpy(struct doca_dpa *dpa, doca_dpa_dev_uintptr_t to, void *from,
                                 size_t len)
{
    doca_error_t result = admit_range(__func__, dpa, to, len);
    if (result == DOCA_SUCCESS)
        memcpy(dpa->heap + (to - (uintptr_t)dpa->heap), from, len);
    return result;
}

/* ---- The thread ---- */

doca_error_t doca_dpa_thread_create(struct doca_dpa *dpa, struct doca_dpa_thread **thread_p)
{
    doca_error_t result = double_create(__func__, &dpa->base, sizeof(**thread_p), thread_p);
    if (result == DOCA_SUCCESS) {
        (*thread_p)->base.required = HAS_FUNCTION;
        double_seat(dpa, THREAD, &(*thread_p)->base);
    }
    return result;
}

doca_error_t doca_dpa_thread_set_func_arg(struct doca_dpa_thread *thread, doca_dpa_func_t *function,
                                          uint64_t argument)
{
    thread->function = (void (*)(uint64_t))function;
    thread->argument = argument;
    return double_configure(__func__, &thread->base, HAS_FUNCTION, NULL);
}

doca_error_t doca_dpa_thread_start(struct doca_dpa_thread *thread)
{
    return double_start(__func__, &thread->base);
}

doca_error_t doca_dpa_thread_run(struct doca_dpa_thread *thread)
{
    doca_error_t result = double_admit(__func__, thread->base.started && thread->base.n_users > 0);
    double_lock();
    thread->runnable |= result == DOCA_SUCCESS;
    double_unlock();
    return result;
}

doca_error_t doca_dpa_thread_destroy(struct doca_dpa_thread *thread)
{
    return double_destroy(__func__, &thread->base);
}
