#include "comm/verbs/hca.h"

#include "memory/slab.h"
#include "progress/placement.h"
#include "util/text.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/resource.h>

enum { AUTO = -1, HOP_LIMIT = 64, GID_PREFIX_BYTES = 8 };

typedef struct settings {
    const char *device; /* NULL for any */
    int port, gid_index, traffic_class;
} settings_t;

sa2a_status_t sa2a_hca_fail(const sa2a_hca_t *hca, const char *call, int number)
{
    struct rlimit limit;

    /* Queues and regions are pinned, and the kernel gives these errors when no more can be. */
    if ((number == ENOMEM || number == EPERM) && getrlimit(RLIMIT_MEMLOCK, &limit) == 0 &&
        limit.rlim_cur != RLIM_INFINITY)
        return SA2A_FAIL(SA2A_ERR_SYSTEM,
                         "%s on %s cannot lock more memory under the limit of %s: raise it with "
                         "'ulimit -l unlimited', or memlock in limits.conf",
                         call, hca->name, sa2a_size_text(limit.rlim_cur).text);
    errno = number;
    return SA2A_FAIL_ERRNO(number == ENOMEM ? SA2A_ERR_NO_MEMORY : SA2A_ERR_SYSTEM, "%s on %s",
                           call, hca->name);
}

/* ---- Choosing a device, a port and a GID ---- */

static sa2a_status_t parse_index(const char *variable, const char *text, unsigned least,
                                 int *index_p)
{
    uint64_t value;
    const char *end = sa2a_parse_digits(text, &value);
    bool valid = end != NULL && *end == '\0' && value >= least && value <= UINT8_MAX;
    if (!valid && strcasecmp(text, "auto") != 0)
        return SA2A_FAIL(SA2A_ERR_INVALID, "%s is '%.64s', but accepts auto, or %u to %d", variable,
                         text, least, UINT8_MAX);
    *index_p = valid ? (int)value : AUTO;
    return SA2A_OK;
}

/* Higher is better. RoCE v2 crosses routers, unless the address is link-local. */
static int gid_score(const struct ibv_gid_entry *entry)
{
    struct in6_addr address;
    memcpy(&address, entry->gid.raw, sizeof(address));
    if (entry->gid_type != IBV_GID_TYPE_ROCE_V2)
        return 1;
    if (IN6_IS_ADDR_LINKLOCAL(&address))
        return 2;
    return IN6_IS_ADDR_V4MAPPED(&address) ? 4 : 3;
}

static sa2a_status_t choose_gid(sa2a_hca_t *hca, int table_len, int wanted)
{
    int best = 0;
    for (int index = 0; index < table_len && index <= UINT8_MAX; index++) {
        struct ibv_gid_entry entry;
        if ((wanted != AUTO && index != wanted) ||
            sa2a_ibv._ibv_query_gid_ex(hca->context, hca->port, (uint32_t)index, &entry, 0,
                                       sizeof(entry)) != 0 ||
            gid_score(&entry) <= best)
            continue;
        best = gid_score(&entry);
        hca->gid_index = (uint8_t)index;
        memcpy(hca->route.gid, entry.gid.raw, sizeof(hca->route.gid));
    }
    if (best > 0)
        return SA2A_OK;
    if (wanted == AUTO)
        return SA2A_FAIL(SA2A_ERR_SYSTEM,
                         "port %u of %s has no GID: give its network interface an IP address",
                         hca->port, hca->name);
    return SA2A_FAIL(SA2A_ERR_INVALID,
                     "SA2A_VERBS_GID_INDEX is %d, but accepts auto, or an index that "
                     "'ibv_devinfo -v' lists for port %u of %s",
                     wanted, hca->port, hca->name);
}

static sa2a_status_t query_active_port(const sa2a_hca_t *hca, struct ibv_port_attr *attr)
{
    int number =
        sa2a_ibv.ibv_query_port(hca->context, hca->port, (struct _compat_ibv_port_attr *)attr);
    if (number != 0)
        return sa2a_hca_fail(hca, "ibv_query_port", number);
    if (attr->state != IBV_PORT_ACTIVE)
        return SA2A_FAIL(SA2A_ERR_SYSTEM,
                         "port %u of %s is not active (%s): bring its link up, or choose another "
                         "with SA2A_VERBS_DEVICE and SA2A_VERBS_PORT",
                         hca->port, hca->name, sa2a_ibv.ibv_port_state_str(attr->state));
    return SA2A_OK;
}

static sa2a_status_t try_port(sa2a_hca_t *hca, int port, int gid_index)
{
    struct ibv_port_attr attr = {0};
    hca->port = (uint8_t)port;
    sa2a_status_t status = query_active_port(hca, &attr);
    if (status != SA2A_OK)
        return status;
    hca->max_message = attr.max_msg_sz;
    hca->route.lid = attr.link_layer == IBV_LINK_LAYER_ETHERNET ? 0 : attr.lid;
    hca->route.mtu = (uint8_t)attr.active_mtu;
    hca->route.needs_grh = (attr.flags & IBV_QPF_GRH_REQUIRED) != 0;
    return choose_gid(hca, attr.gid_tbl_len, gid_index);
}

static sa2a_status_t try_device(sa2a_hca_t *hca, struct ibv_device *device,
                                const settings_t *wanted)
{
    hca->name = device->name;
    if ((hca->context = sa2a_ibv.ibv_open_device(device)) == NULL)
        return SA2A_FAIL_ERRNO(SA2A_ERR_SYSTEM, "cannot open %s; is /dev/infiniband accessible?",
                               hca->name);
    int number = sa2a_ibv.ibv_query_device(hca->context, &hca->limits);
    if (number != 0)
        return sa2a_hca_fail(hca, "ibv_query_device", number);
    if (device->transport_type != IBV_TRANSPORT_IB || hca->limits.max_srq == 0)
        return SA2A_FAIL(SA2A_ERR_UNSUPPORTED,
                         "%s is not InfiniBand or RoCE with shared receive queues: choose another "
                         "with SA2A_VERBS_DEVICE, or set SA2A_TRANSPORT=ucx",
                         hca->name);
    int n_ports = hca->limits.phys_port_cnt;
    if (wanted->port > n_ports)
        return SA2A_FAIL(SA2A_ERR_INVALID, "SA2A_VERBS_PORT is %d, but %s accepts auto, or 1 to %d",
                         wanted->port, hca->name, n_ports);

    sa2a_status_t status =
        try_port(hca, wanted->port == AUTO ? 1 : wanted->port, wanted->gid_index);
    for (int port = 2; wanted->port == AUTO && status != SA2A_OK && port <= n_ports; port++)
        status = try_port(hca, port, wanted->gid_index);
    return status;
}

/* Takes the nearest device that can be used. If none can, it reports the last one's error. */
static sa2a_status_t choose_device(sa2a_hca_t *hca, struct ibv_device **list,
                                   const settings_t *wanted)
{
    sa2a_error_t error;
    sa2a_error_set(&error, SA2A_ERR_INVALID, -1, "SA2A_VERBS_DEVICE is '%.64s', but accepts auto",
                   wanted->device != NULL ? wanted->device : "auto");
    sa2a_status_t status = SA2A_OK;
    for (int best = -1; *list != NULL; list++) {
        sa2a_error_append(&error, ", %s", (*list)->name);
        char path[IBV_SYSFS_PATH_MAX + sizeof("/device/local_cpus")];
        snprintf(path, sizeof(path), "%s/device/local_cpus", (*list)->ibdev_path);
        bool allowed = wanted->device == NULL || strcmp(wanted->device, (*list)->name) == 0;
        int nearness = allowed ? sa2a_place_nearness(path) : -1;
        if (nearness <= best)
            continue;
        sa2a_hca_t trial = {0};
        status = try_device(&trial, *list, wanted);
        sa2a_hca_close(status == SA2A_OK ? hca : &trial);
        if (status == SA2A_OK) {
            *hca = trial;
            best = nearness;
        }
    }
    if (hca->context != NULL)
        return SA2A_OK;
    return status != SA2A_OK ? status : sa2a_error_repeat(&error);
}

/* On an older kernel, the parent's first write after a fork would move a page away from the device.
 * So libibverbs keeps registered pages out of a child. On a newer one, the call does nothing. */
static void prepare_for_fork(const sa2a_config_t *config)
{
    if (sa2a_ibv.ibv_fork_init() != 0)
        sa2a_log(&config->log, SA2A_LOG_WARN,
                 "ibv_fork_init failed, so a fork can corrupt what verbs sends and receives; set "
                 "RDMAV_FORK_SAFE=1 if another library registers memory before sa2a starts");
}

sa2a_status_t sa2a_hca_open(sa2a_hca_t *hca, const sa2a_config_t *config)
{
    const char *device = config->verbs.device;
    settings_t wanted = {.device = strcasecmp(device, "auto") != 0 ? device : NULL};
    sa2a_status_t status = parse_index("SA2A_VERBS_PORT", config->verbs.port, 1, &wanted.port);
    if (status == SA2A_OK)
        status = parse_index("SA2A_VERBS_GID_INDEX", config->verbs.gid_index, 0, &wanted.gid_index);
    if (status == SA2A_OK)
        status = parse_index("SA2A_VERBS_TRAFFIC_CLASS", config->verbs.traffic_class, 0,
                             &wanted.traffic_class);
    if (status != SA2A_OK || (status = sa2a_ibv_load()) != SA2A_OK)
        return status;

    struct ibv_device **list = sa2a_ibv.ibv_get_device_list(NULL);
    if (list != NULL && list[0] != NULL) {
        prepare_for_fork(config);
        status = choose_device(hca, list, &wanted);
    } else {
        status = SA2A_FAIL(SA2A_ERR_UNSUPPORTED,
                           "SA2A_TRANSPORT is verbs, but there is no RDMA device: load its driver "
                           "and install ibverbs-providers, or set SA2A_TRANSPORT=ucx");
    }
    if (list != NULL)
        sa2a_ibv.ibv_free_device_list(list);
    if (status != SA2A_OK)
        return status;

    hca->traffic_class = wanted.traffic_class == AUTO ? 0 : (uint8_t)wanted.traffic_class;
    hca->peer_timeout_ms = config->params.peer_timeout_ms;
    if (fcntl(hca->context->async_fd, F_SETFL, O_NONBLOCK) != 0)
        return sa2a_hca_fail(hca, "fcntl", errno);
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

/* ---- The device's health ---- */

void sa2a_hca_read_events(sa2a_hca_t *hca, const sa2a_log_t *log)
{
    struct ibv_async_event event;
    while (sa2a_ibv.ibv_get_async_event(hca->context, &event) == 0) {
        enum ibv_event_type type = event.event_type;
        bool fatal =
            type == IBV_EVENT_DEVICE_FATAL || type == IBV_EVENT_CQ_ERR || type == IBV_EVENT_SRQ_ERR;
        bool of_connection = type == IBV_EVENT_QP_FATAL || type == IBV_EVENT_QP_REQ_ERR ||
                             type == IBV_EVENT_QP_ACCESS_ERR;
        bool of_port = type == IBV_EVENT_PORT_ERR || type == IBV_EVENT_PORT_ACTIVE ||
                       type == IBV_EVENT_LID_CHANGE;
        if (fatal)
            hca->fault = sa2a_ibv.ibv_event_type_str(type);
        if (fatal || of_connection || (of_port && event.element.port_num == hca->port))
            sa2a_log(log, SA2A_LOG_WARN, "%s:%u reports: %s", hca->name, hca->port,
                     sa2a_ibv.ibv_event_type_str(type));
        sa2a_ibv.ibv_ack_async_event(&event);
    }
}

sa2a_status_t sa2a_hca_check(const sa2a_hca_t *hca)
{
    if (hca->fault != NULL)
        return SA2A_FAIL(SA2A_ERR_SYSTEM, "%s has failed: %s", hca->name, hca->fault);
    return query_active_port(hca, &(struct ibv_port_attr){0});
}

/* ---- Queues and memory ---- */

void *sa2a_hca_alloc(size_t size)
{
    void *bytes = aligned_alloc(sa2a_page_up(1), sa2a_page_up(size));
    return bytes != NULL ? memset(bytes, 0, size) : NULL;
}

struct ibv_ah_attr sa2a_hca_path(const sa2a_hca_t *hca, const sa2a_hca_route_t *route)
{
    /* Within an InfiniBand subnet the LID is usually enough, and saves a header on every packet.
     * Virtual ports share a LID, so they need the header both ways. */
    bool global = route->lid == 0 || route->needs_grh || hca->route.needs_grh ||
                  memcmp(route->gid, hca->route.gid, GID_PREFIX_BYTES) != 0;
    struct ibv_ah_attr path = {.grh = {.sgid_index = hca->gid_index,
                                       .hop_limit = HOP_LIMIT,
                                       .traffic_class = hca->traffic_class},
                               .dlid = route->lid,
                               .is_global = global,
                               .port_num = hca->port};
    memcpy(path.grh.dgid.raw, route->gid, sizeof(route->gid));
    return path;
}

sa2a_status_t sa2a_hca_start_qp(const sa2a_hca_t *hca, struct ibv_qp *qp, struct ibv_qp_attr *attr,
                                const int masks[3])
{
    static const enum ibv_qp_state states[] = {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS};
    int number = 0;
    for (size_t i = 0; i < SA2A_COUNT_OF(states) && number == 0; i++) {
        attr->qp_state = states[i];
        number = sa2a_ibv.ibv_modify_qp(qp, attr, IBV_QP_STATE | masks[i]);
    }
    return number == 0 ? SA2A_OK : sa2a_hca_fail(hca, "ibv_modify_qp", number);
}

sa2a_status_t sa2a_hca_register(const sa2a_hca_t *hca, void *bytes, size_t len, unsigned access,
                                struct ibv_mr **mr_p)
{
    *mr_p = sa2a_ibv.ibv_reg_mr_iova2(hca->pd, bytes, len, (uintptr_t)bytes, access);
    return *mr_p != NULL ? SA2A_OK : sa2a_hca_fail(hca, "ibv_reg_mr", errno);
}

sa2a_status_t sa2a_cq_open(sa2a_cq_t *cq, const sa2a_hca_t *hca, int depth)
{
    cq->channel = sa2a_ibv.ibv_create_comp_channel(hca->context);
    if (cq->channel == NULL || fcntl(cq->channel->fd, F_SETFL, O_NONBLOCK) != 0)
        return sa2a_hca_fail(hca, "ibv_create_comp_channel", errno);
    cq->queue = sa2a_ibv.ibv_create_cq(hca->context, depth, NULL, cq->channel, 0);
    return cq->queue != NULL ? SA2A_OK : sa2a_hca_fail(hca, "ibv_create_cq", errno);
}

void sa2a_cq_close(sa2a_cq_t *cq)
{
    if (cq->queue != NULL)
        sa2a_ibv.ibv_destroy_cq(cq->queue);
    if (cq->channel != NULL)
        sa2a_ibv.ibv_destroy_comp_channel(cq->channel);
}

int sa2a_cq_arm(sa2a_cq_t *cq)
{
    struct ibv_cq *queue;
    void *unused;
    while (sa2a_ibv.ibv_get_cq_event(cq->channel, &queue, &unused) == 0)
        sa2a_ibv.ibv_ack_cq_events(queue, 1);
    return ibv_req_notify_cq(cq->queue, 0);
}
