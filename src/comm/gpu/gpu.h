/* A communicator's use of its GPU. Work on a stream is followed by a fence: an event that keeps
 * blocks alive until it fires, and then marks their bytes as written. Fences are polled, so that no
 * thread waits for one. */
#ifndef SA2A_COMM_GPU_H
#define SA2A_COMM_GPU_H

#include "comm/net.h"
#include "memory/cuda/device.h"

struct sa2a_gpu {
    sa2a_net_t *net;
    sa2a_device_t *device;
    bool closed;

    sa2a_poller_t poller;
    sa2a_watch_t alarm; /* a timer that ends a sleep while fences are pending */
    bool alarm_set;
    sa2a_list_t queues;  /* the oldest fence of each stream */
    uint64_t changed_ns; /* the first sleep since a fence came or went; 0 before it */
    sa2a_cache_t fences;

    sa2a_gauge_t lent;
    sa2a_error_t error; /* why a block was last spoiled */
};

sa2a_status_t sa2a_gpu_attach(sa2a_net_t *net, const sa2a_cuda_params_t *params);

/* Waits for the pending fences, since nothing will poll them now. */
void sa2a_gpu_close(sa2a_gpu_t *gpu);
void sa2a_gpu_free(sa2a_gpu_t *gpu);

/* Keeps the thread's last error as the reason why a block will never be filled. The second also
 * marks the block so. */
void sa2a_gpu_note_failure(sa2a_gpu_t *gpu);
void sa2a_gpu_spoil(sa2a_gpu_t *gpu, sa2a_block_t *block);

#endif
