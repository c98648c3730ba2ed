/* A communicator's use of its GPU. Work on a stream is followed by a fence: an event that keeps
 * blocks alive until it fires, and then marks their bytes as written. Fences are polled, so that no
 * thread waits for one. */
#ifndef SA2A_COMM_GPU_H
#define SA2A_COMM_GPU_H

#include "comm/net.h"
#include "memory/cuda/device.h"

typedef struct sa2a_gpu {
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
} sa2a_gpu_t;

/* What a fence does. Every field may be zero. */
typedef struct sa2a_fence_work {
    sa2a_block_t *target; /* `written` more of its bytes are in place, or it is spoiled */
    size_t written;
    sa2a_block_t *held; /* stays alive until then */
    sa2a_link_t *link;  /* has flows that wait for `target` */
} sa2a_fence_work_t;

/* gpu.c */

sa2a_status_t sa2a_gpu_attach(sa2a_net_t *net, const sa2a_cuda_params_t *params);

/* Waits for the pending fences, since nothing will poll them now. */
void sa2a_gpu_close(sa2a_gpu_t *gpu);
void sa2a_gpu_free(sa2a_gpu_t *gpu);

/* Does `work` once what is now on `stream` is done. It cannot fail: where it has no event it waits
 * for the stream, and where the device has failed it spoils the target. `busy` says that the stream
 * is known to have work. */
void sa2a_gpu_fence(sa2a_gpu_t *gpu, sa2a_stream_t stream, bool busy, sa2a_fence_work_t work);

static inline bool sa2a_gpu_has_fences(const sa2a_gpu_t *gpu)
{
    return !sa2a_list_empty(&gpu->queues);
}

/* Keeps the thread's last error as the reason why a block will never be filled. The second also
 * marks the block so. */
void sa2a_gpu_note_failure(sa2a_gpu_t *gpu);
void sa2a_gpu_spoil(sa2a_gpu_t *gpu, sa2a_block_t *block);

/* copy.c */

/* Starts copying `len` bytes at `data`, in `source`, to a new block of `memory`, which is unwritten
 * until they are there. With a `link`, it fills piece by piece for that link to send. */
sa2a_status_t sa2a_gpu_copy(sa2a_gpu_t *gpu, sa2a_block_t *source, const uint8_t *data, size_t len,
                            sa2a_memory_kind_t memory, sa2a_link_t *link, sa2a_block_t **block_p);

/* Queues copies of the chunks' payloads to `target`, each at the next multiple of `alignment`. */
sa2a_status_t sa2a_gpu_pack(sa2a_gpu_t *gpu, const sa2a_cuda_chunk_t *chunks, size_t n_chunks,
                            size_t alignment, uint8_t *target, sa2a_stream_t stream);

#endif
