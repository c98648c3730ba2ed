#include "comm/verbs/choose.h"

#include "progress/placement.h"
#include "util/error.h"

#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { AUTO = -1 };

typedef struct wish {
    const char *name; /* NULL for any */
    int port;
    int gid_index;
} wish_t;

static bool is_auto(const char *text)
{
    return strcasecmp(text, "auto") == 0;
}

static sa2a_status_t parse_index(const char *variable, const char *text, long least, int *index_p)
{
    char *end;
    long value = strtol(text, &end, 10);
    bool valid =
        *text >= '0' && *text <= '9' && *end == '\0' && value >= least && value <= UINT8_MAX;
    if (!valid && !is_auto(text))
        return SA2A_FAIL(SA2A_ERR_INVALID, "%s is '%.64s', but accepts auto, or %ld to %d",
                         variable, text, least, UINT8_MAX);
    *index_p = valid ? (int)value : AUTO;
    return SA2A_OK;
}

/* RoCE v2 crosses routers, as long as the address is not link-local. */
static int gid_merit(const struct ibv_gid_entry *entry)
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
            gid_merit(&entry) <= best)
            continue;
        best = gid_merit(&entry);
        hca->gid_index = (uint8_t)index;
        memcpy(hca->route.gid, entry.gid.raw, sizeof(hca->route.gid));
    }
    if (best > 0)
        return SA2A_OK;

    const char *name = hca->context->device->name;
    if (wanted == AUTO)
        return SA2A_FAIL(SA2A_ERR_SYSTEM,
                         "port %u of %s has no GID: give its network interface an IP address",
                         hca->port, name);
    return SA2A_FAIL(SA2A_ERR_INVALID,
                     "SA2A_VERBS_GID_INDEX is %d, but accepts auto, or an index that "
                     "'ibv_devinfo -v' lists for port %u of %s",
                     wanted, hca->port, name);
}

static sa2a_status_t try_port(sa2a_hca_t *hca, int port, int gid_index)
{
    struct ibv_port_attr attr = {0};
    hca->port = (uint8_t)port;
    int number =
        sa2a_ibv.ibv_query_port(hca->context, hca->port, (struct _compat_ibv_port_attr *)&attr);
    if (number != 0)
        return sa2a_hca_fail(hca, "ibv_query_port", number);
    if (attr.state != IBV_PORT_ACTIVE)
        return SA2A_FAIL(SA2A_ERR_SYSTEM,
                         "port %d of %s is not active (%s): bring its link up, or choose another "
                         "with SA2A_VERBS_DEVICE and SA2A_VERBS_PORT",
                         port, hca->context->device->name, sa2a_ibv.ibv_port_state_str(attr.state));
    hca->max_message = attr.max_msg_sz;
    hca->route.lid = attr.link_layer == IBV_LINK_LAYER_ETHERNET ? 0 : attr.lid;
    hca->route.mtu = (uint16_t)attr.active_mtu;
    return choose_gid(hca, attr.gid_tbl_len, gid_index);
}

static sa2a_status_t choose_port(sa2a_hca_t *hca, const wish_t *wish)
{
    struct ibv_device_attr attr;
    int number = sa2a_ibv.ibv_query_device(hca->context, &attr);
    if (number != 0)
        return sa2a_hca_fail(hca, "ibv_query_device", number);
    hca->limits = attr;

    const char *name = hca->context->device->name;
    if (hca->context->device->transport_type != IBV_TRANSPORT_IB || attr.max_srq == 0)
        return SA2A_FAIL(SA2A_ERR_UNSUPPORTED,
                         "%s is not InfiniBand or RoCE with shared receive queues: choose another "
                         "with SA2A_VERBS_DEVICE, or set SA2A_TRANSPORT=ucx",
                         name);
    if (wish->port > attr.phys_port_cnt)
        return SA2A_FAIL(SA2A_ERR_INVALID, "SA2A_VERBS_PORT is %d, but %s accepts auto, or 1 to %u",
                         wish->port, name, attr.phys_port_cnt);

    sa2a_status_t status = try_port(hca, wish->port == AUTO ? 1 : wish->port, wish->gid_index);
    for (int port = 2; wish->port == AUTO && status != SA2A_OK && port <= attr.phys_port_cnt;
         port++)
        status = try_port(hca, port, wish->gid_index);
    return status;
}

/* Replaces `hca` with `candidate`, if that can be used as wished. */
static sa2a_status_t try_device(sa2a_hca_t *hca, struct ibv_device *candidate, const wish_t *wish)
{
    sa2a_hca_t trial = {.context = sa2a_ibv.ibv_open_device(candidate)};
    if (trial.context == NULL)
        return SA2A_FAIL_ERRNO(SA2A_ERR_SYSTEM, "cannot open %s; is /dev/infiniband accessible?",
                               candidate->name);
    sa2a_status_t status = choose_port(&trial, wish);
    sa2a_hca_close(status == SA2A_OK ? hca : &trial);
    if (status == SA2A_OK)
        *hca = trial;
    return status;
}

static int nearness(const struct ibv_device *candidate)
{
    char path[IBV_SYSFS_PATH_MAX + sizeof("/device/local_cpus")];
    snprintf(path, sizeof(path), "%s/device/local_cpus", candidate->ibdev_path);
    return sa2a_place_nearness(path);
}

static sa2a_status_t refuse_name(struct ibv_device **list, const char *name)
{
    sa2a_error_t error;
    sa2a_error_set(&error, SA2A_ERR_INVALID, -1, "SA2A_VERBS_DEVICE is '%.64s', but accepts auto",
                   name);
    for (; *list != NULL; list++)
        sa2a_error_append(&error, ", %s", (*list)->name);
    return sa2a_error_repeat(&error);
}

/* Takes the nearest device that can be used. With none, the last one's fault is the error. */
static sa2a_status_t choose_among(sa2a_hca_t *hca, struct ibv_device **list, const wish_t *wish)
{
    sa2a_status_t status = SA2A_AGAIN;
    int best = -1;
    for (struct ibv_device **candidate = list; *candidate != NULL; candidate++) {
        if (wish->name != NULL && strcmp(wish->name, (*candidate)->name) != 0)
            continue;
        int near = nearness(*candidate);
        if (near > best && (status = try_device(hca, *candidate, wish)) == SA2A_OK)
            best = near;
    }
    if (best >= 0)
        return SA2A_OK;
    return status == SA2A_AGAIN ? refuse_name(list, wish->name) : status;
}

sa2a_status_t sa2a_hca_choose(sa2a_hca_t *hca, const sa2a_config_t *config)
{
    wish_t wish = {.name = is_auto(config->verbs.device) ? NULL : config->verbs.device};
    sa2a_status_t status = parse_index("SA2A_VERBS_PORT", config->verbs.port, 1, &wish.port);
    if (status == SA2A_OK)
        status = parse_index("SA2A_VERBS_GID_INDEX", config->verbs.gid_index, 0, &wish.gid_index);
    if (status != SA2A_OK || (status = sa2a_ibv_load()) != SA2A_OK)
        return status;

    struct ibv_device **list = sa2a_ibv.ibv_get_device_list(NULL);
    if (list != NULL && list[0] != NULL)
        status = choose_among(hca, list, &wish);
    else
        status = SA2A_FAIL(SA2A_ERR_UNSUPPORTED,
                           "SA2A_TRANSPORT is verbs, but there is no RDMA device: load its driver "
                           "and install ibverbs-providers, or set SA2A_TRANSPORT=ucx");
    if (list != NULL)
        sa2a_ibv.ibv_free_device_list(list);
    return status;
}
