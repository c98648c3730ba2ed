/* Chunks as DLPack tensors, and tensors as chunks. DLPack's specification fixes the structs. */
#ifndef SA2A_PYTHON_DLPACK_H
#define SA2A_PYTHON_DLPACK_H

#include <sa2a/cuda.h>

enum { DL_CPU = 1, DL_CUDA = 2, DL_UINT = 1, DL_READ_ONLY = 1 << 0 };

typedef struct dl_tensor {
    void *data;
    int32_t device_type, device_id;
    int32_t ndim;
    uint8_t code, bits;
    uint16_t lanes;
    int64_t *shape, *strides;
    uint64_t byte_offset;
} dl_tensor_t;

typedef struct dl_versioned {
    uint32_t major, minor;
    void *manager_ctx;
    void (*deleter)(struct dl_versioned *self);
    uint64_t flags;
    dl_tensor_t tensor;
} dl_versioned_t;

/* Makes a read-only tensor of a chunk's bytes. A device chunk is kept until the tensor is deleted
 * and the work that is then on `stream` is done. With a NULL `stream` it waits for no work. */
sa2a_status_t dlpack_export(sa2a_batch_t *batch, const sa2a_chunk_t *chunk, sa2a_stream_t stream,
                            dl_versioned_t **tensor_p);

/* Finds the bytes of a tensor. SA2A_ERR_INVALID: they are not contiguous, in C's order. */
sa2a_status_t dlpack_bytes(const dl_tensor_t *tensor, const void **data_p, size_t *len_p);

#endif
