/* Chunks in CUDA device memory and pinned host memory, in stream order.
 *
 * It needs no CUDA header or library: the driver is loaded when a communicator is created with
 * `cuda` in its params. sa2a works in the device's primary context, the runtime API's, and every
 * call leaves the caller's current context as it was. sa2a_comm_close(), whatever its timeout,
 * waits for the work that uses its memory. docs/cuda.md lists the few other waits.
 *
 * Besides the errors of the matching call in sa2a.h, these can return SA2A_ERR_STATE on a
 * communicator without `cuda`, SA2A_ERR_NO_MEMORY for a full device or budget, and SA2A_ERR_SYSTEM
 * when the driver refuses. */
#ifndef SA2A_CUDA_H
#define SA2A_CUDA_H

#include <sa2a/sa2a.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The same type as cudaStream_t and CUstream. It belongs to the communicator's device. */
typedef struct CUstream_st *sa2a_stream_t;

typedef struct sa2a_cuda_params {
    size_t struct_size;
    int device;         /* the ordinal of this rank's GPU */
    int n_peer_devices; /* other GPUs of this process that read and write the device pool */
    const int *peer_devices;
} sa2a_cuda_params_t;

/* Like sa2a_buffer_alloc(), in any kind of memory. */
SA2A_API sa2a_status_t sa2a_cuda_buffer_alloc(sa2a_comm_t *comm, sa2a_memory_kind_t memory,
                                              size_t len, sa2a_buffer_t **buffer_p);

/* Says what `device` may do with a device buffer. Either output may be NULL. */
SA2A_API sa2a_status_t sa2a_cuda_buffer_access(const sa2a_buffer_t *buffer, int device,
                                               bool *readable_p, bool *writable_p);

/* Like sa2a_buffer_release(), once the work now on `stream` is done. */
SA2A_API void sa2a_cuda_buffer_release(sa2a_buffer_t *buffer, sa2a_stream_t stream);

/* Keeps the buffer's memory from being reused until the work now on `stream` is done, even if it is
 * released sooner. Call it for each stream that reads a buffer. NULL is ignored. */
SA2A_API void sa2a_cuda_buffer_hold(sa2a_buffer_t *buffer, sa2a_stream_t stream);

/* Like sa2a_insert_buffer(), for a buffer of any kind that work on `stream` may still be filling.
 * The chunk takes its place now, and leaves when that work is done. */
SA2A_API sa2a_status_t sa2a_cuda_insert_buffer(sa2a_exchange_t *ex, int dst, const void *meta,
                                               size_t meta_len, sa2a_buffer_t *buffer, size_t len,
                                               sa2a_stream_t stream);

typedef struct sa2a_cuda_chunk {
    const void *meta; /* host memory */
    size_t meta_len;
    const void *data; /* any memory that the device can read */
    size_t len;
} sa2a_cuda_chunk_t;

/* Inserts all of `chunks`, or none, as device chunks, by one batch of copies on `stream`. Later
 * work on that stream may overwrite or free the payloads. */
SA2A_API sa2a_status_t sa2a_cuda_insert(sa2a_exchange_t *ex, int dst,
                                        const sa2a_cuda_chunk_t *chunks, size_t n_chunks,
                                        sa2a_stream_t stream);

/* Says that `stream` will read the batch. Releasing it, or a chunk retained after this, then takes
 * effect when the work that is on the stream at the release is done; the stream must still exist.
 * Once the communicator is closed, such a release blocks. SA2A_ERR_STATE: it has another stream,
 * as cudaStreamPerThread is on another thread. */
SA2A_API sa2a_status_t sa2a_cuda_batch_acquire(sa2a_batch_t *batch, sa2a_stream_t stream);

/* Between these two calls, the inserts and releases on `stream` share CUDA events, where each would
 * have its own. One may then also wait for work that is put on the stream after it, up to the next
 * end of a run. Meanwhile the stream must exist and must not capture. Runs can nest, and have no
 * effect on cudaStreamPerThread. SA2A_ERR_STATE: there is no run to end. */
SA2A_API sa2a_status_t sa2a_cuda_begin_run(sa2a_comm_t *comm, sa2a_stream_t stream);
SA2A_API sa2a_status_t sa2a_cuda_end_run(sa2a_comm_t *comm, sa2a_stream_t stream);

/* Copies device memory that no stream is writing, such as a chunk's payload, to the host. It blocks
 * until the copy is done, and waits for no other work. */
SA2A_API sa2a_status_t sa2a_cuda_copy_to_host(sa2a_comm_t *comm, void *to, const void *from,
                                              size_t len);

#ifdef __cplusplus
}
#endif

#endif
