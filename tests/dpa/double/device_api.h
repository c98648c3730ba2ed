/* The device calls of DOCA 3.0 that the back end makes, declared from their documented signatures.
 * The values of the constants are the double's own. */
#ifndef TEST_DPA_DEVICE_API_H
#define TEST_DPA_DEVICE_API_H

#include <stddef.h>
#include <stdint.h>

#define __dpa_global__
#define __dpa_rpc__

/* Opaque to device code. */
typedef struct {
    const void *queue;
    unsigned number;
} doca_dpa_dev_completion_element_t;

typedef enum {
    DOCA_DPA_DEV_COMP_SEND,
    DOCA_DPA_DEV_COMP_SEND_ERR,
    DOCA_DPA_DEV_COMP_RECV_SEND_IMM,
    DOCA_DPA_DEV_COMP_RECV_ERR
} doca_dpa_dev_completion_type_t;

enum { DOCA_DPA_DEV_SUBMIT_FLAG_OPTIMIZE_REPORTS = 1, DOCA_DPA_DEV_SUBMIT_FLAG_FLUSH };

void __dpa_thread_window_read_inv(void);
void __dpa_thread_window_writeback(void);
uintptr_t doca_dpa_dev_mmap_get_external_ptr(uint32_t key, uint64_t address);

void doca_dpa_dev_device_set(uint64_t handle);
void doca_dpa_dev_thread_reschedule(void);
void doca_dpa_dev_thread_finish(void);
void doca_dpa_dev_thread_notify(uint64_t handle);

int doca_dpa_dev_get_completion(uint64_t handle, doca_dpa_dev_completion_element_t *element_p);
doca_dpa_dev_completion_type_t doca_dpa_dev_get_completion_type(doca_dpa_dev_completion_element_t);
uint32_t doca_dpa_dev_get_completion_user_data(doca_dpa_dev_completion_element_t);
uint32_t doca_dpa_dev_get_completion_immediate(doca_dpa_dev_completion_element_t);
uint32_t doca_dpa_dev_rdma_completion_get_wr_index(doca_dpa_dev_completion_element_t);
void doca_dpa_dev_completion_ack(uint64_t handle, uint64_t count);
void doca_dpa_dev_completion_request_notification(uint64_t handle);

void doca_dpa_dev_rdma_post_send_imm(uint64_t handle, uint32_t id, uint32_t key, uint64_t address,
                                     size_t len, uint32_t immediate, uint32_t flags);
void doca_dpa_dev_rdma_post_write(uint64_t handle, uint32_t id, uint32_t to_key, uint64_t to,
                                  uint32_t key, uint64_t address, size_t len, uint32_t flags);
void doca_dpa_dev_rdma_post_receive(uint64_t handle, uint32_t key, uint64_t address, size_t len);

void doca_dpa_dev_sync_event_get(uint64_t handle, uint64_t *value_p);
void doca_dpa_dev_sync_event_update_set(uint64_t handle, uint64_t value);
void doca_dpa_dev_sync_event_post_wait_ne(uint64_t ops_handle, uint64_t handle, uint64_t value);

#endif
