/* The host calls of DOCA 3.0 that the back end makes, declared from their documented signatures.
 * The values of the constants are the double's own. */
#ifndef TEST_DPA_HOST_API_H
#define TEST_DPA_HOST_API_H

#include <stddef.h>
#include <stdint.h>

typedef enum doca_error {
    DOCA_SUCCESS,
    DOCA_ERROR_BAD_STATE,
    DOCA_ERROR_DRIVER,
    DOCA_ERROR_FULL,
    DOCA_ERROR_IN_PROGRESS,
    DOCA_ERROR_NO_MEMORY,
    DOCA_ERROR_NOT_SUPPORTED
} doca_error_t;

enum {
    DOCA_ACCESS_FLAG_LOCAL_READ_ONLY,
    DOCA_ACCESS_FLAG_LOCAL_READ_WRITE,
    DOCA_ACCESS_FLAG_RDMA_WRITE
};
enum { DOCA_DEVINFO_IBDEV_NAME_SIZE = 64 };
enum doca_ctx_states { DOCA_CTX_STATE_IDLE, DOCA_CTX_STATE_RUNNING, DOCA_CTX_STATE_STOPPING };
enum doca_pci_func_type { DOCA_PCI_FUNC_TYPE_PF, DOCA_PCI_FUNC_TYPE_SF };
enum doca_pe_event_mode { DOCA_PE_EVENT_MODE_PROGRESS_SELECTIVE, DOCA_PE_EVENT_MODE_PROGRESS_ALL };

union doca_data {
    void *ptr;
    uint64_t u64;
};

struct doca_ctx;
struct doca_dev;
struct doca_devinfo;
struct doca_dpa;
struct doca_dpa_app;
struct doca_dpa_async_ops;
struct doca_dpa_completion;
struct doca_dpa_notification_completion;
struct doca_dpa_thread;
struct doca_mmap;
struct doca_pe;
struct doca_rdma;
struct doca_rdma_connection;
struct doca_sync_event;
struct doca_sync_event_task_wait_neq;
struct doca_task;

typedef int doca_notification_handle_t;
typedef uint64_t doca_dpa_dev_uintptr_t;
typedef void doca_dpa_func_t(void);
typedef void (*doca_sync_event_task_wait_neq_completion_cb_t)(
    struct doca_sync_event_task_wait_neq *, union doca_data, union doca_data);

const char *doca_error_get_descr(doca_error_t);

doca_error_t doca_devinfo_create_list(struct doca_devinfo ***, uint32_t *);
doca_error_t doca_devinfo_destroy_list(struct doca_devinfo **);
doca_error_t doca_devinfo_get_ibdev_name(const struct doca_devinfo *, char *, uint32_t);
doca_error_t doca_devinfo_get_pci_func_type(const struct doca_devinfo *, enum doca_pci_func_type *);
doca_error_t doca_devinfo_rep_cap_is_filter_net_supported(const struct doca_devinfo *, uint8_t *);
doca_error_t doca_dev_open(struct doca_devinfo *, struct doca_dev **);
doca_error_t doca_dev_close(struct doca_dev *);
struct doca_devinfo *doca_dev_as_devinfo(const struct doca_dev *);

doca_error_t doca_ctx_set_datapath_on_dpa(struct doca_ctx *, struct doca_dpa *);
doca_error_t doca_ctx_start(struct doca_ctx *);
doca_error_t doca_ctx_stop(struct doca_ctx *);
doca_error_t doca_ctx_get_state(const struct doca_ctx *, enum doca_ctx_states *);

doca_error_t doca_dpa_cap_is_supported(const struct doca_devinfo *);
doca_error_t doca_dpa_create(struct doca_dev *, struct doca_dpa **);
doca_error_t doca_dpa_set_app(struct doca_dpa *, struct doca_dpa_app *);
doca_error_t doca_dpa_start(struct doca_dpa *);
doca_error_t doca_dpa_device_extend(struct doca_dpa *, struct doca_dev *, struct doca_dpa **);
doca_error_t doca_dpa_get_dpa_handle(struct doca_dpa *, uint64_t *);
doca_error_t doca_dpa_destroy(struct doca_dpa *);
doca_error_t doca_dpa_peek_at_last_error(const struct doca_dpa *);
doca_error_t doca_dpa_rpc(struct doca_dpa *, doca_dpa_func_t *, uint64_t *, ...);
doca_error_t doca_dpa_mem_alloc(struct doca_dpa *, size_t, doca_dpa_dev_uintptr_t *);
doca_error_t doca_dpa_mem_free(struct doca_dpa *, doca_dpa_dev_uintptr_t);
doca_error_t doca_dpa_memset(struct doca_dpa *, doca_dpa_dev_uintptr_t, int, size_t);
doca_error_t doca_dpa_h2d_memcpy(struct doca_dpa *, doca_dpa_dev_uintptr_t, void *, size_t);

doca_error_t doca_dpa_thread_create(struct doca_dpa *, struct doca_dpa_thread **);
doca_error_t doca_dpa_thread_set_func_arg(struct doca_dpa_thread *, doca_dpa_func_t *, uint64_t);
doca_error_t doca_dpa_thread_start(struct doca_dpa_thread *);
doca_error_t doca_dpa_thread_run(struct doca_dpa_thread *);
doca_error_t doca_dpa_thread_destroy(struct doca_dpa_thread *);

doca_error_t doca_dpa_completion_create(struct doca_dpa *, unsigned, struct doca_dpa_completion **);
doca_error_t doca_dpa_completion_set_thread(struct doca_dpa_completion *, struct doca_dpa_thread *);
doca_error_t doca_dpa_completion_start(struct doca_dpa_completion *);
doca_error_t doca_dpa_completion_get_dpa_handle(struct doca_dpa_completion *, uint64_t *);
doca_error_t doca_dpa_completion_destroy(struct doca_dpa_completion *);

doca_error_t doca_dpa_notification_completion_create(struct doca_dpa *, struct doca_dpa_thread *,
                                                     struct doca_dpa_notification_completion **);
doca_error_t doca_dpa_notification_completion_start(struct doca_dpa_notification_completion *);
doca_error_t
doca_dpa_notification_completion_get_dpa_handle(struct doca_dpa_notification_completion *,
                                                uint64_t *);
doca_error_t doca_dpa_notification_completion_destroy(struct doca_dpa_notification_completion *);

doca_error_t doca_dpa_async_ops_create(struct doca_dpa *, unsigned, uint64_t,
                                       struct doca_dpa_async_ops **);
doca_error_t doca_dpa_async_ops_attach(struct doca_dpa_async_ops *, struct doca_dpa_completion *);
doca_error_t doca_dpa_async_ops_start(struct doca_dpa_async_ops *);
doca_error_t doca_dpa_async_ops_get_dpa_handle(struct doca_dpa_async_ops *, uint64_t *);
doca_error_t doca_dpa_async_ops_destroy(struct doca_dpa_async_ops *);

doca_error_t doca_rdma_cap_get_max_recv_queue_size(const struct doca_devinfo *, uint32_t *);
doca_error_t doca_rdma_create(struct doca_dev *, struct doca_rdma **);
struct doca_ctx *doca_rdma_as_ctx(struct doca_rdma *);
doca_error_t doca_rdma_set_permissions(struct doca_rdma *, uint32_t);
doca_error_t doca_rdma_set_send_queue_size(struct doca_rdma *, uint32_t);
doca_error_t doca_rdma_set_recv_queue_size(struct doca_rdma *, uint32_t);
doca_error_t doca_rdma_set_gid_index(struct doca_rdma *, uint32_t);
doca_error_t doca_rdma_set_grh_enabled(struct doca_rdma *, uint8_t);
doca_error_t doca_rdma_set_rnr_retry_count(struct doca_rdma *, uint8_t);
doca_error_t doca_rdma_set_max_num_connections(struct doca_rdma *, uint16_t);
doca_error_t doca_rdma_dpa_completion_attach(struct doca_rdma *, struct doca_dpa_completion *);
doca_error_t doca_rdma_get_dpa_handle(struct doca_rdma *, uint64_t *);
doca_error_t doca_rdma_export(struct doca_rdma *, const void **, size_t *,
                              struct doca_rdma_connection **);
doca_error_t doca_rdma_connect(struct doca_rdma *, const void *, size_t,
                               struct doca_rdma_connection *);
doca_error_t doca_rdma_connection_get_id(const struct doca_rdma_connection *, uint32_t *);
doca_error_t doca_rdma_connection_disconnect(struct doca_rdma_connection *);
doca_error_t doca_rdma_destroy(struct doca_rdma *);

doca_error_t doca_mmap_create(struct doca_mmap **);
doca_error_t doca_mmap_set_permissions(struct doca_mmap *, uint32_t);
doca_error_t doca_mmap_set_memrange(struct doca_mmap *, void *, size_t);
doca_error_t doca_mmap_add_dev(struct doca_mmap *, struct doca_dev *);
doca_error_t doca_mmap_start(struct doca_mmap *);
doca_error_t doca_mmap_export_rdma(struct doca_mmap *, const struct doca_dev *, const void **,
                                   size_t *);
doca_error_t doca_mmap_create_from_export(const union doca_data *, const void *, size_t,
                                          struct doca_dev *, struct doca_mmap **);
doca_error_t doca_mmap_dev_get_dpa_handle(struct doca_mmap *, const struct doca_dev *, uint32_t *);
doca_error_t doca_mmap_destroy(struct doca_mmap *);

doca_error_t doca_sync_event_create(struct doca_sync_event **);
doca_error_t doca_sync_event_add_publisher_location_cpu(struct doca_sync_event *,
                                                        struct doca_dev *);
doca_error_t doca_sync_event_add_publisher_location_dpa(struct doca_sync_event *,
                                                        struct doca_dpa *);
doca_error_t doca_sync_event_add_subscriber_location_cpu(struct doca_sync_event *,
                                                         struct doca_dev *);
doca_error_t doca_sync_event_add_subscriber_location_dpa(struct doca_sync_event *,
                                                         struct doca_dpa *);
doca_error_t doca_sync_event_start(struct doca_sync_event *);
doca_error_t doca_sync_event_get_dpa_handle(struct doca_sync_event *, struct doca_dpa *,
                                            uint64_t *);
doca_error_t doca_sync_event_get(struct doca_sync_event *, uint64_t *);
doca_error_t doca_sync_event_update_set(struct doca_sync_event *, uint64_t);
doca_error_t doca_sync_event_destroy(struct doca_sync_event *);
struct doca_ctx *doca_sync_event_as_ctx(struct doca_sync_event *);
doca_error_t doca_sync_event_task_wait_neq_set_conf(struct doca_sync_event *,
                                                    doca_sync_event_task_wait_neq_completion_cb_t,
                                                    doca_sync_event_task_wait_neq_completion_cb_t,
                                                    uint32_t);
doca_error_t doca_sync_event_task_wait_neq_alloc_init(struct doca_sync_event *, uint64_t, uint64_t,
                                                      union doca_data,
                                                      struct doca_sync_event_task_wait_neq **);
struct doca_task *
doca_sync_event_task_wait_neq_as_doca_task(struct doca_sync_event_task_wait_neq *);

doca_error_t doca_task_submit(struct doca_task *);
doca_error_t doca_task_get_status(const struct doca_task *);
void doca_task_free(struct doca_task *);
doca_error_t doca_pe_create(struct doca_pe **);
doca_error_t doca_pe_set_event_mode(struct doca_pe *, enum doca_pe_event_mode);
doca_error_t doca_pe_connect_ctx(struct doca_pe *, struct doca_ctx *);
doca_error_t doca_pe_get_notification_handle(const struct doca_pe *, doca_notification_handle_t *);
doca_error_t doca_pe_request_notification(struct doca_pe *);
uint8_t doca_pe_progress(struct doca_pe *);
doca_error_t doca_pe_destroy(struct doca_pe *);

#endif
