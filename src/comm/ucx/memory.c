/* What UCX needs to know of the memory that it works in. */
#include "comm/gpu/gpu.h"
#include "comm/ucx/internal.h"
#include "comm/ucx/reserve.h"
#include "util/error.h"

bool sa2a_ucx_enter_gpu(const sa2a_port_t *port)
{
    return port->carries_device && sa2a_device_enter(port->net->gpu->device) == SA2A_OK;
}

void sa2a_ucx_leave_gpu(bool entered)
{
    if (entered)
        sa2a_device_leave();
}

/* NULL if UCX refuses, in which case it registers each payload by itself. */
static ucp_mem_h registration_of(ucx_t *ucx, sa2a_slab_t *slab, ucs_memory_type_t type)
{
    if (slab->registration != NULL)
        return slab->registration;
    ucp_mem_map_params_t map = {.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                                              UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                                              UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE,
                                .address = slab->base,
                                .length = slab->size,
                                .memory_type = type};
    ucp_mem_h handle;
    if (sa2a_ucx.ucp_mem_map(ucx->worker.context, &map, &handle) == UCS_OK)
        slab->registration = handle;
    return slab->registration;
}

ucp_request_param_t sa2a_ucx_request_for(ucx_t *ucx, sa2a_slab_t *slab, void *user_data)
{
    ucp_request_param_t param = {
        .op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA |
                        UCP_OP_ATTR_FIELD_MEMORY_TYPE,
        .user_data = user_data,
        .memory_type = is_on_device(slab) ? UCS_MEMORY_TYPE_CUDA : UCS_MEMORY_TYPE_HOST};
    param.memh = slab != NULL ? registration_of(ucx, slab, param.memory_type) : NULL;
    if (param.memh != NULL)
        param.op_attr_mask |= UCP_OP_ATTR_FIELD_MEMH;
    return param;
}

void sa2a_ucx_forget_slab(sa2a_port_t *port, sa2a_slab_t *slab)
{
    if (slab->registration == NULL)
        return;
    bool entered = sa2a_ucx_enter_gpu(port);
    sa2a_ucx.ucp_mem_unmap(ucx_of(port)->worker.context, slab->registration);
    sa2a_ucx_leave_gpu(entered);
    slab->registration = NULL;
}

bool sa2a_ucx_has_memory_for(sa2a_link_t *link)
{
    sa2a_status_t status = sa2a_ucx_reserve_check();
    if (status != SA2A_OK)
        sa2a_link_fail(link, status, "rank %d gave up its connection to rank %d: %s",
                       link->net->rank, link->peer, sa2a_last_error()->text);
    return status == SA2A_OK;
}
