#include "dlpack.h"

#include "hold.h"

#include <stdlib.h>

typedef struct held_tensor {
    hold_t hold;
    sa2a_buffer_t *buffer;
    sa2a_stream_t stream;
    int64_t len, stride;
    dl_versioned_t managed;
} held_tensor_t;

static void release_buffer(hold_t *hold)
{
    const held_tensor_t *held = (held_tensor_t *)hold;
    if (held->stream != NULL)
        sa2a_cuda_buffer_release(held->buffer, held->stream);
    else
        sa2a_buffer_release(held->buffer);
}

static void delete_tensor(dl_versioned_t *managed)
{
    hold_unref(managed->manager_ctx);
}

sa2a_status_t dlpack_export(sa2a_batch_t *batch, const sa2a_chunk_t *chunk, sa2a_stream_t stream,
                            dl_versioned_t **tensor_p)
{
    held_tensor_t *held = malloc(sizeof(*held));
    if (held == NULL)
        return sa2a_set_last_error(SA2A_ERR_NO_MEMORY, -1, "out of memory for a tensor");
    bool on_device = chunk->memory == SA2A_MEMORY_DEVICE;
    *held = (held_tensor_t){
        .stream = on_device ? stream : NULL, .len = (int64_t)chunk->len, .stride = 1};
    sa2a_status_t status = sa2a_batch_retain(batch, chunk, &held->buffer);
    if (status != SA2A_OK) {
        free(held);
        return status;
    }

    hold_init(&held->hold, 1, release_buffer);
    dl_tensor_t tensor = {.data = chunk->len > 0 ? sa2a_buffer_data(held->buffer) : NULL,
                          .device_type = on_device ? DL_CUDA : DL_CPU,
                          .device_id = on_device ? chunk->device : 0,
                          .ndim = 1,
                          .code = DL_UINT,
                          .bits = 8,
                          .lanes = 1,
                          .shape = &held->len,
                          .strides = &held->stride};
    held->managed = (dl_versioned_t){1, 0, held, delete_tensor, DL_READ_ONLY, tensor};
    *tensor_p = &held->managed;
    return SA2A_OK;
}

sa2a_status_t dlpack_bytes(const dl_tensor_t *tensor, const void **data_p, size_t *len_p)
{
    int64_t count = 1;
    bool contiguous = true;
    for (int32_t i = tensor->ndim - 1; i >= 0; i--) {
        contiguous &=
            tensor->strides == NULL || tensor->shape[i] == 1 || tensor->strides[i] == count;
        count *= tensor->shape[i];
    }
    if (!contiguous && count > 0)
        return sa2a_set_last_error(SA2A_ERR_INVALID, -1, "the tensor is not contiguous");
    *data_p = count > 0 ? (const char *)tensor->data + tensor->byte_offset : NULL;
    *len_p = ((size_t)count * tensor->bits * tensor->lanes + 7) / 8;
    return SA2A_OK;
}
