#include "comm/verbs/hca.h"

#include "comm/verbs/choose.h"
#include "util/error.h"
#include "util/size.h"

#include <string.h>
#include <sys/resource.h>

enum { HOP_LIMIT = 64, GID_PREFIX_BYTES = 8 };

sa2a_status_t sa2a_hca_fail(const sa2a_hca_t *hca, const char *call, int number)
{
    const char *name = hca->context->device->name;
    struct rlimit limit;

    /* Queues and regions are pinned, and these are the kernel's ways to say that no more may be. */
    if ((number == ENOMEM || number == EPERM) && getrlimit(RLIMIT_MEMLOCK, &limit) == 0 &&
        limit.rlim_cur != RLIM_INFINITY)
        return SA2A_FAIL(SA2A_ERR_SYSTEM,
                         "%s on %s cannot lock more memory under the limit of %s: raise it with "
                         "'ulimit -l unlimited', or memlock in limits.conf",
                         call, name, sa2a_size_text(limit.rlim_cur).text);
    errno = number;
    return SA2A_FAIL_ERRNO(number == ENOMEM ? SA2A_ERR_NO_MEMORY : SA2A_ERR_SYSTEM, "%s on %s",
                           call, name);
}

sa2a_status_t sa2a_hca_open(sa2a_hca_t *hca, const sa2a_config_t *config)
{
    sa2a_status_t status = sa2a_hca_choose(hca, config);
    if (status != SA2A_OK)
        return status;
    hca->name = hca->context->device->name;
    hca->pd = sa2a_ibv.ibv_alloc_pd(hca->context);
    return hca->pd != NULL ? SA2A_OK : sa2a_hca_fail(hca, "ibv_alloc_pd", errno);
}

void sa2a_hca_close(sa2a_hca_t *hca)
{
    if (hca->pd != NULL)
        sa2a_ibv.ibv_dealloc_pd(hca->pd);
    if (hca->context != NULL)
        sa2a_ibv.ibv_close_device(hca->context);
}

struct ibv_ah_attr sa2a_hca_path(const sa2a_hca_t *hca, const sa2a_route_t *route)
{
    /* Within an InfiniBand subnet the LID is enough, and saves a header on every packet. */
    bool global = route->lid == 0 || memcmp(route->gid, hca->route.gid, GID_PREFIX_BYTES) != 0;
    struct ibv_ah_attr path = {.grh = {.sgid_index = hca->gid_index, .hop_limit = HOP_LIMIT},
                               .dlid = route->lid,
                               .is_global = global,
                               .port_num = hca->port};
    memcpy(path.grh.dgid.raw, route->gid, sizeof(route->gid));
    return path;
}

static int move_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, enum ibv_qp_state state, int mask)
{
    attr->qp_state = state;
    return sa2a_ibv.ibv_modify_qp(qp, attr, IBV_QP_STATE | mask);
}

sa2a_status_t sa2a_hca_start_qp(const sa2a_hca_t *hca, struct ibv_qp *qp, struct ibv_qp_attr *attr,
                                const sa2a_qp_masks_t *masks)
{
    int number = move_qp(qp, attr, IBV_QPS_INIT, masks->init);
    if (number == 0)
        number = move_qp(qp, attr, IBV_QPS_RTR, masks->receive);
    if (number == 0)
        number = move_qp(qp, attr, IBV_QPS_RTS, masks->send);
    return number == 0 ? SA2A_OK : sa2a_hca_fail(hca, "ibv_modify_qp", number);
}

sa2a_status_t sa2a_hca_register(sa2a_hca_t *hca, const void *bytes, size_t len, unsigned access,
                                struct ibv_mr **region_p)
{
    struct ibv_mr *region =
        sa2a_ibv.ibv_reg_mr_iova2(hca->pd, sa2a_hca_unconst(bytes), len, (uintptr_t)bytes, access);
    if (region == NULL)
        return sa2a_hca_fail(hca, "ibv_reg_mr", errno);
    *region_p = region;
    return SA2A_OK;
}

void sa2a_hca_deregister(struct ibv_mr **region_p)
{
    if (*region_p != NULL)
        sa2a_ibv.ibv_dereg_mr(*region_p);
    *region_p = NULL;
}
