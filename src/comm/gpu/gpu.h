/* A communicator's use of its GPU; comm.h has the calls that the layers above make. Work on a
 * stream is followed by a fence: an event that keeps blocks alive until it fires, and then marks
 * their bytes as written. Fences are polled, so that no thread waits for one. */
#ifndef SA2A_COMM_GPU_H
#define SA2A_COMM_GPU_H

#include "comm/comm.h"
#include "memory/cuda/device.h"

/* How fences that have fired are reported. */
typedef struct sa2a_gpu_hooks {
    void (*resume)(sa2a_endpoint_t *ep); /* for each fence that names an endpoint */
    void (*blocks_written)(void *arg);   /* after a poll that found any */
    void *arg;
} sa2a_gpu_hooks_t;

sa2a_status_t sa2a_gpu_create(sa2a_engine_t *engine, sa2a_pool_t *pool, int rank,
                              const sa2a_cuda_params_t *params, sa2a_gpu_hooks_t hooks,
                              sa2a_gpu_t **gpu_p);

/* Waits for the pending fences, since nothing will poll them any more. */
void sa2a_gpu_close(sa2a_gpu_t *gpu);
void sa2a_gpu_destroy(sa2a_gpu_t *gpu);

sa2a_device_t *sa2a_gpu_handle(const sa2a_gpu_t *gpu);

/* Processes number their GPUs differently, so the OFFER of a device slab names its GPU by UUID. The
 * second call returns this rank's ordinal for that GPU if it is its own, and otherwise -1. */
void sa2a_gpu_sign_offer(const sa2a_gpu_t *gpu, sa2a_record_t *offer);
int sa2a_gpu_device_of_offer(const sa2a_gpu_t *gpu, const sa2a_record_t *offer);

/* Keeps the thread's last error as the reason why a block will never be filled. */
void sa2a_gpu_note_failure(sa2a_gpu_t *gpu);

#endif
