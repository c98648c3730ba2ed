/* Stands in for what the transport asks of libibverbs even on the DPA: a device, and the UD
 * queue pair. A datagram goes to a Unix socket, whose name is kept in the GID. The ports of all
 * processes are in one InfiniBand subnet.
 *
 * The host may look at a completion queue only when the card has given it cause to. */
#include "comm/verbs/backend.h"
#include "dpa/double/state.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

typedef struct device {
    struct ibv_context context;
    uint64_t name;
    int socket;
    int event_writer; /* the other end of `context.async_fd` */
} device_t;

static bool is_fork_safe;
static atomic_uint n_unacked_events;

/* A channel is an epoll descriptor, in which arming places its queue's `signal` for one shot. */
typedef struct queue {
    struct ibv_cq cq;
    int signal; /* the socket if it receives, and otherwise an event for each send */
    bool receives;
    bool has_cause; /* since it was last found empty, it has woken the host or been sent on */
    unsigned n_posted, n_raised, n_polled;
    struct ibv_sge buffers[SA2A_UD_DEPTH];
    struct ibv_wc completions[SA2A_UD_DEPTH];
} queue_t;

typedef struct channel {
    struct ibv_comp_channel channel;
    queue_t *queue;
} channel_t;

typedef struct path {
    struct ibv_ah ah;
    uint64_t name;
} path_t;

static void *make(size_t size)
{
    the_double.n_objects++;
    return check_calloc(1, size);
}

static int unmake(void *object)
{
    the_double.n_objects--;
    free(object);
    return 0;
}

/* Whether the test wants this call to fail. If so, `errno` is set. */
static bool fails(const char *call)
{
    if (double_admit(call, true) == DOCA_SUCCESS)
        return false;
    errno = EIO;
    return true;
}

static uint8_t *bytes_of(const struct ibv_sge *piece)
{
    return (uint8_t *)(uintptr_t)piece->addr; /* NOLINT(performance-no-int-to-ptr): as in verbs */
}

/* ---- Work ---- */

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **refused_p)
{
    (void)refused_p;
    if (fails("ibv_post_recv"))
        return errno;
    queue_t *queue = (queue_t *)qp->recv_cq;
    double_require(queue->n_posted - queue->n_polled < SA2A_UD_DEPTH, "a full UD queue pair");
    queue->buffers[queue->n_posted % SA2A_UD_DEPTH] = *wr->sg_list;
    queue->completions[queue->n_posted++ % SA2A_UD_DEPTH].wr_id = wr->wr_id;
    return 0;
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **refused_p)
{
    (void)refused_p;
    queue_t *queue = (queue_t *)qp->send_cq;
    double_require(queue->n_posted++ == queue->n_polled, "a second datagram on its way out");
    int fd = double_socket_open(SOCK_DGRAM);
    if (double_socket_connect(fd, ((path_t *)wr->wr.ud.ah)->name))
        send(fd, bytes_of(wr->sg_list), wr->sg_list->length, MSG_NOSIGNAL);
    close(fd);
    queue->has_cause = true;
    the_double.n_datagrams++;
    the_double.n_blobs_sent += wr->sg_list->length > offsetof(sa2a_datagram_t, qp_info.blob);
    return 0;
}

/* What is there already completes unannounced. */
static int req_notify_cq(struct ibv_cq *cq, int solicited_only)
{
    (void)solicited_only;
    if (fails("ibv_req_notify_cq"))
        return errno;
    queue_t *queue = (queue_t *)cq;
    eventfd_t count;
    while (queue->receives && queue->n_raised != queue->n_posted) {
        const struct ibv_sge *buffer = &queue->buffers[queue->n_raised % SA2A_UD_DEPTH];
        const size_t header = sizeof(struct ibv_grh);
        ssize_t got = recv(queue->signal, bytes_of(buffer) + header, buffer->length - header, 0);
        if (got < 0)
            break;
        queue->completions[queue->n_raised++ % SA2A_UD_DEPTH].byte_len =
            (uint32_t)(header + (size_t)got);
        the_double.n_datagrams++;
    }
    if (!queue->receives)
        eventfd_read(queue->signal, &count);
    struct epoll_event event = {.events = EPOLLIN | EPOLLONESHOT};
    epoll_ctl(cq->channel->fd, EPOLL_CTL_DEL, queue->signal, NULL);
    return epoll_ctl(cq->channel->fd, EPOLL_CTL_ADD, queue->signal, &event) == 0 ? 0 : errno;
}

static int poll_cq(struct ibv_cq *cq, int n_wanted, struct ibv_wc *wc)
{
    queue_t *queue = (queue_t *)cq;
    CHECK_EQ(n_wanted, 1);
    the_double.n_host_polls++;
    double_require(queue->has_cause, "the host polling the network");
    if (queue->n_polled != queue->n_raised) {
        *wc = queue->completions[queue->n_polled++ % SA2A_UD_DEPTH];
        return 1;
    }

    /* A send completes just after the first look, so that its sender has to sleep. */
    queue->has_cause = false;
    if (!queue->receives && queue->n_raised != queue->n_posted) {
        queue->n_raised++;
        eventfd_write(queue->signal, 1);
    }
    return 0;
}

static void ack_cq_events(struct ibv_cq *cq, unsigned int count)
{
    cq->comp_events_completed += count;
}

static int get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **cq_context)
{
    struct epoll_event event;
    queue_t *queue = ((channel_t *)channel)->queue;
    if (epoll_wait(channel->fd, &event, 1, 0) <= 0)
        return -1;
    queue->has_cause = true;
    *cq = &queue->cq;
    *cq_context = NULL;
    return 0;
}

/* ---- The device ---- */

static struct ibv_device **get_device_list(int *num_devices)
{
    static struct ibv_device identity = {.transport_type = IBV_TRANSPORT_IB,
                                         .name = DOUBLE_DEVICE_NAME};
    CHECK(num_devices == NULL);
    struct ibv_device **list = make(2 * sizeof(struct ibv_device *));
    list[0] = &identity;
    return list;
}

static void free_device_list(struct ibv_device **list)
{
    unmake(list);
}

static struct ibv_context *open_device(struct ibv_device *identity)
{
    device_t *device = make(sizeof(*device));
    device->context = (struct ibv_context){.device = identity,
                                           .ops = {.poll_cq = poll_cq,
                                                   .req_notify_cq = req_notify_cq,
                                                   .post_send = post_send,
                                                   .post_recv = post_recv}};
    int events[2];
    CHECK_EQ(pipe2(events, O_CLOEXEC), 0);
    device->context.async_fd = events[0];
    device->event_writer = events[1];
    device->name = double_socket_name();
    device->socket = double_socket_open(SOCK_DGRAM);
    double_socket_bind(device->socket, device->name);
    return &device->context;
}

static int query_device(struct ibv_context *context, struct ibv_device_attr *attr)
{
    (void)context;
    *attr = (struct ibv_device_attr){.max_srq = 1, .phys_port_cnt = 1};
    return 0;
}

/* The longest message is short, so that the core splits payloads. */
static int query_port(struct ibv_context *context, uint8_t port, struct _compat_ibv_port_attr *attr)
{
    (void)context, (void)port;
    *(struct ibv_port_attr *)attr =
        (struct ibv_port_attr){.state = the_double.port_is_down ? IBV_PORT_DOWN : IBV_PORT_ACTIVE,
                               .active_mtu = IBV_MTU_4096,
                               .gid_tbl_len = 1,
                               .max_msg_sz = 256 * SA2A_KIB,
                               .lid = 1,
                               .flags = the_double.needs_grh ? IBV_QPF_GRH_REQUIRED : 0};
    return 0;
}

static const char *port_state_str(enum ibv_port_state state)
{
    return state == IBV_PORT_DOWN ? "down" : "active";
}

void double_raise_event(struct ibv_context *context, enum ibv_event_type type)
{
    struct ibv_async_event event = {.element.port_num = 1, .event_type = type};
    CHECK(write(((device_t *)context)->event_writer, &event, sizeof(event)) > 0);
}

static int get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
    if (read(context->async_fd, event, sizeof(*event)) < 0)
        return -1;
    n_unacked_events++;
    return 0;
}

static void ack_async_event(struct ibv_async_event *event)
{
    (void)event;
    n_unacked_events--;
}

static const char *event_type_str(enum ibv_event_type type)
{
    return type == IBV_EVENT_PORT_ERR ? "port error" : "another event";
}

static int fork_init(void)
{
    is_fork_safe = !the_double.too_late_to_fork;
    return is_fork_safe ? 0 : EINVAL;
}

static int query_gid(struct ibv_context *context, uint32_t port, uint32_t index,
                     struct ibv_gid_entry *entry, uint32_t flags, size_t entry_size)
{
    CHECK(flags == 0 && entry_size == sizeof(*entry));
    *entry = (struct ibv_gid_entry){.gid_index = index, .port_num = port};
    entry->gid.global.interface_id = ((device_t *)context)->name;
    return 0;
}

static int close_device(struct ibv_context *context)
{
    double_require(n_unacked_events == 0, "an event that was not acknowledged");
    close(context->async_fd);
    close(((device_t *)context)->event_writer);
    close(((device_t *)context)->socket);
    return unmake(context);
}

/* So no test here can pass by any other way than the DPA. */
sa2a_status_t sa2a_cpu_backend_create(const sa2a_hca_t *hca, uint32_t max_conns,
                                      sa2a_backend_t **backend_p)
{
    (void)max_conns;
    (void)backend_p;
    FAIL("%s was to be driven from the host", hca->name);
}

/* ---- Its objects ---- */

static struct ibv_pd *alloc_pd(struct ibv_context *context)
{
    if (fails("ibv_alloc_pd"))
        return NULL;
    struct ibv_pd *pd = make(sizeof(*pd));
    pd->context = context;
    return pd;
}

static int dealloc_pd(struct ibv_pd *pd)
{
    return unmake(pd);
}

/* The kernel is one that does not copy pinned pages at a fork. */
static struct ibv_mr *reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
                                   unsigned int access)
{
    CHECK(iova == (uintptr_t)addr && access == IBV_ACCESS_LOCAL_WRITE);
    double_require(is_fork_safe || the_double.too_late_to_fork, "memory that a fork can move");
    if (fails("ibv_reg_mr"))
        return NULL;
    struct ibv_mr *mr = make(sizeof(*mr));
    *mr = (struct ibv_mr){pd->context, pd, addr, length};
    return mr;
}

static int dereg_mr(struct ibv_mr *mr)
{
    return unmake(mr);
}

static struct ibv_comp_channel *create_comp_channel(struct ibv_context *context)
{
    if (fails("ibv_create_comp_channel"))
        return NULL;
    channel_t *channel = make(sizeof(*channel));
    channel->channel = (struct ibv_comp_channel){context, epoll_create1(EPOLL_CLOEXEC)};
    return &channel->channel;
}

static int destroy_comp_channel(struct ibv_comp_channel *channel)
{
    close(channel->fd);
    return unmake(channel);
}

static struct ibv_cq *create_cq(struct ibv_context *context, int cqe, void *cq_context,
                                struct ibv_comp_channel *channel, int comp_vector)
{
    CHECK(cqe <= SA2A_UD_DEPTH && comp_vector == 0);
    if (fails("ibv_create_cq"))
        return NULL;
    queue_t *queue = make(sizeof(*queue));
    queue->cq = (struct ibv_cq){context, channel, cq_context};
    ((channel_t *)channel)->queue = queue;
    return &queue->cq;
}

static int destroy_cq(struct ibv_cq *cq)
{
    return unmake(cq);
}

static struct ibv_qp *create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
    CHECK_THAT(qp_init_attr->qp_type == IBV_QPT_UD, "the host made a connection of its own");
    if (fails("ibv_create_qp"))
        return NULL;
    struct ibv_qp *qp = make(sizeof(*qp));
    *qp = (struct ibv_qp){pd->context, NULL, pd, qp_init_attr->send_cq, qp_init_attr->recv_cq};
    ((queue_t *)qp->send_cq)->signal = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    ((queue_t *)qp->recv_cq)->signal = ((device_t *)pd->context)->socket;
    ((queue_t *)qp->recv_cq)->receives = true;
    return qp;
}

static int modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
    double_require((attr_mask & IBV_QP_STATE) && attr->qp_state == qp->state + 1, "ibv_modify_qp");
    if (fails("ibv_modify_qp"))
        return errno;
    qp->state = attr->qp_state;
    return 0;
}

static int destroy_qp(struct ibv_qp *qp)
{
    close(((queue_t *)qp->send_cq)->signal);
    return unmake(qp);
}

static struct ibv_ah *create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
    if (the_double.needs_grh && !attr->is_global) {
        errno = EINVAL;
        return NULL;
    }
    the_double.n_global_paths += attr->is_global;
    path_t *path = make(sizeof(*path));
    path->ah.pd = pd;
    path->name = attr->grh.dgid.global.interface_id;
    return &path->ah;
}

static int destroy_ah(struct ibv_ah *ah)
{
    return unmake(ah);
}

/* ---- In place of comm/verbs/ibv.c ---- */

sa2a_ibv_t sa2a_ibv = {.ibv_ack_cq_events = ack_cq_events,
                       .ibv_get_cq_event = get_cq_event,
                       .ibv_get_device_list = get_device_list,
                       .ibv_free_device_list = free_device_list,
                       .ibv_open_device = open_device,
                       .ibv_query_device = query_device,
                       .ibv_query_port = query_port,
                       .ibv_close_device = close_device,
                       .ibv_alloc_pd = alloc_pd,
                       .ibv_dealloc_pd = dealloc_pd,
                       .ibv_reg_mr_iova2 = reg_mr_iova2,
                       .ibv_dereg_mr = dereg_mr,
                       .ibv_create_comp_channel = create_comp_channel,
                       .ibv_destroy_comp_channel = destroy_comp_channel,
                       .ibv_create_cq = create_cq,
                       .ibv_destroy_cq = destroy_cq,
                       .ibv_create_qp = create_qp,
                       .ibv_modify_qp = modify_qp,
                       .ibv_destroy_qp = destroy_qp,
                       .ibv_create_ah = create_ah,
                       .ibv_destroy_ah = destroy_ah,
                       .ibv_get_async_event = get_async_event,
                       .ibv_ack_async_event = ack_async_event,
                       .ibv_event_type_str = event_type_str,
                       .ibv_port_state_str = port_state_str,
                       .ibv_fork_init = fork_init,
                       ._ibv_query_gid_ex = query_gid};

sa2a_status_t sa2a_ibv_load(void)
{
    return SA2A_OK;
}
