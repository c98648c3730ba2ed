/* The host's calls on an RDMA context and its connections. */
#include "dpa/double/state.h"

#include <sys/socket.h>

static uint32_t max_receives(void)
{
    return the_double.max_receives != 0 ? the_double.max_receives : MAX_RECEIVE_DEPTH;
}

doca_error_t doca_rdma_cap_get_max_recv_queue_size(const struct doca_devinfo *info,
                                                   uint32_t *size_p)
{
    *size_p = max_receives();
    return double_admit(__func__, info != NULL);
}

static bool is_connected(object_t *object)
{
    return !double_require(object->n_users == 0, "stopping a context that has connections");
}

doca_error_t doca_rdma_create(struct doca_dev *device, struct doca_rdma **rdma_p)
{
    double_require(!device->is_pf || the_double.place == ON_HOST,
                   "RDMA on a physical function that has representors");
    doca_error_t result = double_create(__func__, &device->base, sizeof(**rdma_p), rdma_p);
    if (result == DOCA_SUCCESS) {
        (*rdma_p)->base.required = HAS_DATAPATH | HAS_OWNER;
        (*rdma_p)->base.winding_down = is_connected;
    }
    return result;
}

struct doca_ctx *doca_rdma_as_ctx(struct doca_rdma *rdma)
{
    return &rdma->base;
}

doca_error_t doca_ctx_set_datapath_on_dpa(struct doca_ctx *context, struct doca_dpa *dpa)
{
    double_require(context->used[0] == &dpa->device->base, "a DPA context of another device");
    doca_error_t result = double_configure(__func__, context, HAS_DATAPATH, &dpa->base);
    if (result == DOCA_SUCCESS) {
        ((struct doca_rdma *)context)->dpa = dpa;
        double_seat(dpa, RDMA, context);
    }
    return result;
}

static doca_error_t set(const char *call, struct doca_rdma *rdma, uint32_t *field, uint32_t value,
                        uint32_t limit)
{
    doca_error_t result = double_admit(call, !rdma->base.started && value <= limit);
    if (result == DOCA_SUCCESS && field != NULL)
        *field = value;
    return result;
}

doca_error_t doca_rdma_set_permissions(struct doca_rdma *rdma, uint32_t permissions)
{
    return set(__func__, rdma, &rdma->permissions, permissions, UINT32_MAX);
}

doca_error_t doca_rdma_set_send_queue_size(struct doca_rdma *rdma, uint32_t size)
{
    return set(__func__, rdma, &rdma->send_depth, size, MAX_SEND_DEPTH);
}

doca_error_t doca_rdma_set_recv_queue_size(struct doca_rdma *rdma, uint32_t size)
{
    return set(__func__, rdma, &rdma->receive_depth, size, max_receives());
}

doca_error_t doca_rdma_set_gid_index(struct doca_rdma *rdma, uint32_t index)
{
    return set(__func__, rdma, NULL, index, UINT8_MAX);
}

doca_error_t doca_rdma_set_grh_enabled(struct doca_rdma *rdma, uint8_t enabled)
{
    return set(__func__, rdma, NULL, enabled, 1);
}

doca_error_t doca_rdma_set_rnr_retry_count(struct doca_rdma *rdma, uint8_t count)
{
    return set(__func__, rdma, NULL, count, 7);
}

doca_error_t doca_rdma_set_max_num_connections(struct doca_rdma *rdma, uint16_t count)
{
    return set(__func__, rdma, &rdma->max_connections, count, MAX_CONNECTIONS);
}

doca_error_t doca_rdma_dpa_completion_attach(struct doca_rdma *rdma,
                                             struct doca_dpa_completion *queue)
{
    double_require(rdma->dpa != NULL && rdma->dpa == queue->base.context, __func__);
    rdma->completions = queue;
    return double_configure(__func__, &rdma->base, HAS_OWNER, &queue->base);
}

doca_error_t doca_rdma_get_dpa_handle(struct doca_rdma *rdma, uint64_t *handle_p)
{
    return double_get_handle(__func__, &rdma->base, handle_p);
}

doca_error_t doca_rdma_destroy(struct doca_rdma *rdma)
{
    if (!double_require(!rdma->base.started, __func__))
        return DOCA_ERROR_BAD_STATE;
    return double_destroy(__func__, &rdma->base);
}

/* An id is reused as soon as it is free, which is the worst that DOCA could do. */
doca_error_t doca_rdma_export(struct doca_rdma *rdma, const void **blob_p, size_t *len_p,
                              struct doca_rdma_connection **connection_p)
{
    doca_error_t result = double_admit(__func__, rdma->base.started);
    if (result != DOCA_SUCCESS)
        return result;
    if (rdma->base.n_users == rdma->max_connections)
        return DOCA_ERROR_FULL;

    double_lock();
    struct doca_rdma_connection *connection = rdma->connections;
    while (connection->rdma != NULL)
        connection++;
    *connection = (struct doca_rdma_connection){rdma, connection->serial + 1, .in = -1, .out = -1};
    uint64_t name = double_socket_name();
    connection->listener = double_socket_open(SOCK_SEQPACKET);
    double_socket_bind(connection->listener, name);
    CHECK_EQ(listen(connection->listener, 1), 0);
    rdma->base.n_users++;
    the_double.n_exported++;
    double_unlock();
    double_blob_export(&connection->blob, name, blob_p, len_p);
    *connection_p = connection;
    return DOCA_SUCCESS;
}

doca_error_t doca_rdma_connect(struct doca_rdma *rdma, const void *blob, size_t len,
                               struct doca_rdma_connection *connection)
{
    doca_error_t result =
        double_admit(__func__, connection->rdma == rdma && !connection->connected);
    if (result != DOCA_SUCCESS)
        return result;

    /* Like a card, it learns that there is no peer only when it sends. */
    double_lock();
    connection->out = double_socket_open(SOCK_SEQPACKET);
    connection->peer_gone = !double_socket_connect(connection->out, double_blob_import(blob, len));
    connection->connected = true;
    the_double.n_joined++;
    double_kick(rdma->dpa);
    double_unlock();
    return DOCA_SUCCESS;
}

doca_error_t doca_rdma_connection_get_id(const struct doca_rdma_connection *connection,
                                         uint32_t *id_p)
{
    doca_error_t result = double_admit(__func__, connection->rdma != NULL);
    if (result == DOCA_SUCCESS)
        *id_p = (uint32_t)(connection - connection->rdma->connections);
    return result;
}

doca_error_t doca_rdma_connection_disconnect(struct doca_rdma_connection *connection)
{
    struct doca_rdma *rdma = connection->rdma;
    double_require(rdma != NULL, __func__);
    if (rdma == NULL)
        return DOCA_ERROR_BAD_STATE;
    double_lock();
    double_wire_close(connection);
    connection->rdma = NULL;
    connection->connected = false;
    rdma->base.n_users--;
    double_kick(rdma->dpa);
    double_unlock();
    return DOCA_SUCCESS;
}
