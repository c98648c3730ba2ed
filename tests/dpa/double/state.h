/* Private to the double: DOCA's objects, and what its parts share. One lock guards all that a
 * card's thread touches. */
#ifndef TEST_DPA_STATE_H
#define TEST_DPA_STATE_H

#include "dpa/double/device_api.h"
#include "dpa/double/double.h"
#include "support/check.h"

#include <poll.h>
#include <pthread.h>

#define DOUBLE_DEVICE_NAME "double0"

enum {
    MAX_CONNECTIONS = 64,
    MAX_SEND_DEPTH = 64,
    MAX_RECEIVE_DEPTH = 2048,
    MAX_COMPLETIONS = 8192,
    MAX_PARTS = 12
};

/* What has been said of an object before it starts. */
enum {
    HAS_APP = 1 << 0,
    HAS_FUNCTION = 1 << 1,
    HAS_OWNER = 1 << 2, /* a thread, a completion context, an engine or a device */
    HAS_DATAPATH = 1 << 3,
    HAS_RANGE = 1 << 4,
    HAS_CALLBACKS = 1 << 5,
    CPU_PUBLISHES = 1 << 6,
    CPU_SUBSCRIBES = 1 << 7,
    DPA_PUBLISHES = 1 << 8,
    DPA_SUBSCRIBES = 1 << 9
};

/* The objects that device code can name. */
typedef enum part { THREAD, WAKER, COMPLETIONS, RDMA, OPS, EVENT } part_t;

/* Every object starts with this. */
typedef struct doca_ctx {
    unsigned settings, required;
    bool started, stopping;
    unsigned n_users, n_used;
    struct doca_ctx *used[4];
    part_t part;
    const struct doca_dpa *context; /* the one that it is a part of */
    struct doca_ctx **seat;         /* where its DPA context knows it */
    bool (*winding_down)(struct doca_ctx *object);
} object_t;

/* What an export gives: a name, over and over, so that no byte of it can be lost unnoticed. */
typedef struct blob {
    uint64_t words[64];
} blob_t;

typedef struct window {
    uint8_t *host, *view, *clean; /* the last is the view as last fetched or written back */
    size_t len;
} window_t;

struct doca_dev {
    object_t base;
    struct doca_devinfo *info;
    bool is_pf;
};

struct doca_dpa {
    object_t base;
    struct doca_dev *device;
    struct doca_dpa *root; /* itself, or the context that it extends, which has the card's thread */
    object_t *parts[MAX_PARTS];
    uint8_t *heap;
    size_t heap_len;
    window_t window;
    pthread_t card;
    int kick;
    bool stopping;
    atomic_uint n_rests;

    /* Of the device code that is running. */
    unsigned n_calls;
    bool ended, refreshed;
    const struct doca_dpa *selected;
};

struct doca_dpa_thread {
    object_t base;
    void (*function)(uint64_t);
    uint64_t argument;
    bool runnable, triggered;
};

struct doca_dpa_notification_completion {
    object_t base;
    struct doca_dpa_thread *thread;
};

typedef struct completion {
    doca_dpa_dev_completion_type_t type;
    uint32_t user_data, immediate, position;
    unsigned serial, n_freed; /* fetching it frees that connection's send queue so far */
    struct doca_dpa_async_ops *ops;
} completion_t;

struct doca_dpa_completion {
    object_t base;
    struct doca_dpa_thread *thread;
    unsigned depth, n_raised, n_fetched, n_acked;
    bool armed;
    completion_t queue[MAX_COMPLETIONS];
};

struct doca_dpa_async_ops {
    object_t base;
    struct doca_dpa_completion *completions;
    uint32_t user_data;
    bool full; /* until the wait's completion is fetched */
    struct doca_sync_event *event;
    uint64_t value;
};

struct doca_sync_event {
    object_t base;
    struct doca_dpa *dpa;
    uint64_t value;
    struct doca_dpa_async_ops *waiter;
    struct doca_pe *engine;
    doca_sync_event_task_wait_neq_completion_cb_t on_success, on_error;
};

typedef struct request {
    bool is_write;
    uint32_t flags, immediate, key, to_key;
    uint64_t address, to, len;
} request_t;

struct doca_rdma_connection {
    struct doca_rdma *rdma; /* NULL while it is free */
    unsigned serial;
    blob_t blob;
    int listener, in, out; /* requests go on `out`, and their acknowledgements come back on it */
    bool connected, peer_gone;
    unsigned n_posted, n_flushed, n_sent, n_finished, n_freed;
    uint64_t offset; /* of the request being sent */
    request_t queue[MAX_SEND_DEPTH];
};

struct doca_rdma {
    object_t base;
    struct doca_dpa *dpa;
    struct doca_dpa_completion *completions;
    uint32_t permissions, send_depth, receive_depth, max_connections;
    unsigned n_stocked, n_filled;
    request_t receives[MAX_RECEIVE_DEPTH];
    struct doca_rdma_connection connections[MAX_CONNECTIONS];
};

/* objects.c */
void double_lock(void);
void double_unlock(void);

/* Returns `holds`. */
bool double_require(bool holds, const char *otherwise);

/* Each of these refuses the host call `call` if it is out of order, or is to fail. */
doca_error_t double_admit(const char *call, bool in_order);
doca_error_t double_create(const char *call, object_t *parent, size_t size, void *object_p);
doca_error_t double_configure(const char *call, object_t *object, unsigned setting, object_t *used);
doca_error_t double_start(const char *call, object_t *object);
doca_error_t double_get_handle(const char *call, object_t *object, uint64_t *handle_p);
doca_error_t double_destroy(const char *call, object_t *object);

/* Makes `object` a part of the context. The second gives the first of its kind, or NULL. */
void double_seat(struct doca_dpa *dpa, part_t part, object_t *object);
void *double_part(const struct doca_dpa *dpa, part_t part);

void double_blob_export(blob_t *blob, uint64_t name, const void **blob_p, size_t *len_p);
uint64_t double_blob_import(const void *blob, size_t len);

/* maps.c. NULL unless the bytes lie in a map of this process that has these permissions. */
uint8_t *double_resolve(uint32_t key, uint64_t address, size_t len, uint32_t permissions);
uint8_t *double_map_range(uint32_t key, size_t *len_p);

/* The exporter's key for an imported map. */
uint32_t double_imported_key(uint32_t key);

/* events.c */
void double_event_set(struct doca_sync_event *event, uint64_t value);

/* card.c */
void *double_card_main(void *context);
void double_kick(struct doca_dpa *dpa);
void double_moment(void);
void double_complete(struct doca_dpa_completion *queue, completion_t completion);
void double_enter_device(struct doca_dpa *dpa);
void double_leave_device(void);

/* Counts a device call against the watchdog, and gives the context that makes it. */
struct doca_dpa *double_device_call(void);

/* window.c */
bool double_window_is_dirty(const window_t *window);

/* sockets.c. Names are random, so that none can lead to a socket that is not the double's. */
uint64_t double_socket_name(void);
int double_socket_open(int type);
void double_socket_bind(int fd, uint64_t name);
bool double_socket_connect(int fd, uint64_t name);

/* wire.c */
void double_wire_close(struct doca_rdma_connection *connection);

/* Returns whether anything moved, and fills two entries with what to sleep on. */
bool double_wire_run(struct doca_rdma_connection *connection, struct pollfd *fds);

#endif
