/* What the double's objects have in common: their order of calls, failures, and the device. */
#include "comm/verbs/ud.h"
#include "dpa/double/state.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

double_controls_t the_double;

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static const char *_Atomic complaint;

void double_lock(void)
{
    pthread_mutex_lock(&lock);
}

void double_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

bool double_require(bool holds, const char *otherwise)
{
    CHECK_THAT(holds || the_double.tolerant, "the double objects to %s", otherwise);
    if (!holds && complaint == NULL)
        complaint = otherwise;
    return holds;
}

const char *double_take_complaint(void)
{
    const char *taken = atomic_exchange(&complaint, NULL);
    return taken != NULL ? taken : "";
}

doca_error_t double_admit(const char *call, bool in_order)
{
    if (!double_require(in_order, call))
        return DOCA_ERROR_BAD_STATE;
    const char *name = the_double.fail_name;
    if ((the_double.fail_countdown > 0 && --the_double.fail_countdown == 0) ||
        (name != NULL && strcmp(name, call) == 0)) {
        the_double.last_failed = call;
        return DOCA_ERROR_DRIVER;
    }
    return DOCA_SUCCESS;
}

static void use(object_t *object, object_t *used)
{
    if (used == NULL)
        return;
    CHECK(object->n_used < COUNT_OF(object->used));
    object->used[object->n_used++] = used;
    used->n_users++;
}

doca_error_t double_create(const char *call, object_t *parent, size_t size, void *object_p)
{
    doca_error_t result = double_admit(call, parent == NULL || parent->started);
    if (result != DOCA_SUCCESS)
        return result;
    void *object = check_calloc(1, size);
    use(object, parent);
    the_double.n_objects++;
    memcpy(object_p, &object, sizeof(object));
    return DOCA_SUCCESS;
}

doca_error_t double_configure(const char *call, object_t *object, unsigned setting, object_t *used)
{
    doca_error_t result = double_admit(call, !object->started && (used == NULL || used->started));
    if (result == DOCA_SUCCESS) {
        object->settings |= setting;
        use(object, used);
    }
    return result;
}

doca_error_t double_start(const char *call, object_t *object)
{
    doca_error_t result =
        double_admit(call, !object->started && (object->required & ~object->settings) == 0);
    object->started |= result == DOCA_SUCCESS;
    return result;
}

doca_error_t double_get_handle(const char *call, object_t *object, uint64_t *handle_p)
{
    doca_error_t result = double_admit(call, object->started);
    if (result == DOCA_SUCCESS)
        *handle_p = (uintptr_t)object;
    return result;
}

doca_error_t double_destroy(const char *call, object_t *object)
{
    double_lock();
    bool unused = double_require(object->n_users == 0 && !object->stopping, call);
    if (unused) {
        if (object->seat != NULL)
            *object->seat = NULL;
        while (object->n_used > 0)
            object->used[--object->n_used]->n_users--;
        free(object);
        the_double.n_objects--;
    }
    double_unlock();
    return unused ? DOCA_SUCCESS : DOCA_ERROR_BAD_STATE;
}

void double_seat(struct doca_dpa *dpa, part_t part, object_t *object)
{
    double_lock();
    object->context = dpa;
    dpa = dpa->root;
    size_t i = 0;
    while (i < MAX_PARTS && dpa->parts[i] != NULL)
        i++;
    CHECK_THAT(i < MAX_PARTS, "the double has no room for another part");
    object->part = part;
    object->seat = &dpa->parts[i];
    *object->seat = object;
    double_unlock();
}

void *double_part(const struct doca_dpa *dpa, part_t part)
{
    for (size_t i = 0; i < MAX_PARTS; i++) {
        if (dpa->parts[i] != NULL && dpa->parts[i]->part == part)
            return dpa->parts[i];
    }
    return NULL;
}

void double_blob_export(blob_t *blob, uint64_t name, const void **blob_p, size_t *len_p)
{
    static_assert(sizeof(*blob) > SA2A_BLOB_MAX, "a blob can be too long");
    for (size_t i = 0; i < COUNT_OF(blob->words); i++)
        blob->words[i] = name;
    *blob_p = blob;
    *len_p = SA2A_BLOB_MAX + the_double.has_long_blobs;
}

uint64_t double_blob_import(const void *blob, size_t len)
{
    uint64_t name;
    CHECK_EQ(len, SA2A_BLOB_MAX);
    memcpy(&name, blob, sizeof(name));
    double_require(memcmp(blob, (const char *)blob + sizeof(name), len - sizeof(name)) == 0,
                   "a blob that was damaged on its way");
    return name;
}

const char *doca_error_get_descr(doca_error_t error)
{
    return error == DOCA_ERROR_DRIVER ? "the double was told to fail" : "the double refused";
}

doca_error_t doca_ctx_start(struct doca_ctx *context)
{
    return double_start(__func__, context);
}

doca_error_t doca_ctx_stop(struct doca_ctx *context)
{
    if (!double_require(context->started, __func__))
        return DOCA_ERROR_BAD_STATE;
    context->started = false;
    context->stopping = context->winding_down(context);
    return context->stopping ? DOCA_ERROR_IN_PROGRESS : DOCA_SUCCESS;
}

doca_error_t doca_ctx_get_state(const struct doca_ctx *context, enum doca_ctx_states *state_p)
{
    *state_p = context->stopping ? DOCA_CTX_STATE_STOPPING : DOCA_CTX_STATE_IDLE;
    if (context->started)
        *state_p = DOCA_CTX_STATE_RUNNING;
    return DOCA_SUCCESS;
}

/* ---- Devices ---- */

/* The one that the UD queue pair is on is not the first. It may be a function of the last. */
static struct doca_devinfo {
    const char *name;
} infos[] = {{"other0"}, {DOUBLE_DEVICE_NAME}, {"parent0"}};

doca_error_t doca_devinfo_create_list(struct doca_devinfo ***list_p, uint32_t *count_p)
{
    static struct doca_devinfo *list[] = {&infos[0], &infos[1], &infos[2]};
    doca_error_t result = double_admit(__func__, true);
    the_double.n_objects += result == DOCA_SUCCESS;
    *list_p = list;
    *count_p = the_double.place == ON_ARM_SF ? 3 : 2;
    return result;
}

doca_error_t doca_devinfo_destroy_list(struct doca_devinfo **list)
{
    the_double.n_objects -= list != NULL;
    return DOCA_SUCCESS;
}

doca_error_t doca_devinfo_get_ibdev_name(const struct doca_devinfo *info, char *name, uint32_t size)
{
    snprintf(name, size, "%s", info->name);
    return info == &infos[0] ? DOCA_SUCCESS : double_admit(__func__, true);
}

doca_error_t doca_dpa_cap_is_supported(const struct doca_devinfo *info)
{
    return info == &infos[0] || the_double.lacks_dpa ? DOCA_ERROR_NOT_SUPPORTED
                                                     : double_admit(__func__, true);
}

static bool is_pf(const struct doca_devinfo *info)
{
    return info != &infos[1] || the_double.place != ON_ARM_SF;
}

doca_error_t doca_devinfo_get_pci_func_type(const struct doca_devinfo *info,
                                            enum doca_pci_func_type *type_p)
{
    *type_p = is_pf(info) ? DOCA_PCI_FUNC_TYPE_PF : DOCA_PCI_FUNC_TYPE_SF;
    return DOCA_SUCCESS;
}

doca_error_t doca_devinfo_rep_cap_is_filter_net_supported(const struct doca_devinfo *info,
                                                          uint8_t *supported_p)
{
    *supported_p = is_pf(info) && the_double.place != ON_HOST;
    return DOCA_SUCCESS;
}

doca_error_t doca_dev_open(struct doca_devinfo *info, struct doca_dev **device_p)
{
    double_require(info != &infos[0], "the wrong device");
    doca_error_t result = double_create(__func__, NULL, sizeof(**device_p), device_p);
    if (result == DOCA_SUCCESS)
        **device_p = (struct doca_dev){.base.started = true, .info = info, .is_pf = is_pf(info)};
    return result;
}

doca_error_t doca_dev_close(struct doca_dev *device)
{
    return double_destroy(__func__, &device->base);
}

struct doca_devinfo *doca_dev_as_devinfo(const struct doca_dev *device)
{
    return device != NULL ? device->info : NULL;
}
