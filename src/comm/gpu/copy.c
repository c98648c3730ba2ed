/* The copies that chunks need when they cannot be handed over. */
#include "comm/gpu/gpu.h"
#include "util/error.h"

#include <string.h>

/* The first piece is on the wire while the next crosses the bus. */
#define STAGING_PIECE (2 * SA2A_MIB)

enum { COPIES_PER_BATCH = 128 };

static sa2a_status_t copy_in_pieces(sa2a_gpu_t *gpu, sa2a_stream_t stream, const uint8_t *data,
                                    size_t len, sa2a_fence_work_t work)
{
    sa2a_block_t *target = work.target;
    size_t piece = work.link != NULL ? STAGING_PIECE : len;
    target->unwritten = target->size;
    for (size_t offset = 0; offset < len && target->unwritten != SA2A_SPOILED; offset += piece) {
        size_t left = len - offset;
        if (SA2A_CU(cuMemcpyAsync, target->data + offset, data + offset, sa2a_min(left, piece),
                    stream) != SA2A_OK)
            sa2a_gpu_spoil(gpu, target);
        /* The last piece also accounts for the padding at the end of the block. */
        work.written = left > piece ? piece : target->size - offset;
        sa2a_gpu_fence(gpu, stream, true, work);
    }
    return target->unwritten != SA2A_SPOILED ? SA2A_OK : sa2a_error_repeat(&gpu->error);
}

static sa2a_status_t queue_copy(sa2a_gpu_t *gpu, const uint8_t *data, size_t len,
                                sa2a_fence_work_t work)
{
    sa2a_status_t status = sa2a_device_enter(gpu->device);
    if (status != SA2A_OK)
        return status;
    sa2a_lane_t lane = work.target->memory == SA2A_MEMORY_DEVICE ? SA2A_LANE_IN : SA2A_LANE_OUT;
    sa2a_stream_t stream;
    status = sa2a_device_stream(gpu->device, lane, &stream);
    if (status == SA2A_OK)
        status = copy_in_pieces(gpu, stream, data, len, work);
    sa2a_device_leave();
    return status;
}

sa2a_status_t sa2a_gpu_copy(sa2a_gpu_t *gpu, sa2a_block_t *source, const uint8_t *data, size_t len,
                            sa2a_memory_kind_t memory, sa2a_link_t *link, sa2a_block_t **block_p)
{
    sa2a_block_t *target;
    sa2a_status_t status = sa2a_pool_alloc_in(&gpu->net->pool, memory, len, &target);
    if (status != SA2A_OK)
        return status;

    if (memory != SA2A_MEMORY_DEVICE && source->memory != SA2A_MEMORY_DEVICE)
        memcpy(target->data, data, len);
    else
        status = queue_copy(gpu, data, len,
                            (sa2a_fence_work_t){.target = target, .held = source, .link = link});
    if (status == SA2A_OK)
        *block_p = target;
    else
        sa2a_block_unref(target);
    return status;
}

typedef struct copies {
    size_t count;
    void *to[COPIES_PER_BATCH];
    const void *from[COPIES_PER_BATCH];
    size_t lens[COPIES_PER_BATCH];
} copies_t;

static sa2a_status_t submit(copies_t *copies, sa2a_stream_t stream)
{
    /* The batch call is missing from older drivers, and refuses the default stream. */
    sa2a_cu_copy_attributes_t attributes = {.source_order = SA2A_CU_SOURCE_IN_STREAM_ORDER};
    size_t first = 0;
    size_t count = copies->count;
    copies->count = 0;
    if (count > 1 && sa2a_cu.cuMemcpyBatchAsync_v2 != NULL &&
        sa2a_cu.cuMemcpyBatchAsync_v2(copies->to, copies->from, copies->lens, count, &attributes,
                                      &first, 1, stream) == SA2A_CU_SUCCESS)
        return SA2A_OK;

    sa2a_status_t status = SA2A_OK;
    for (size_t i = 0; i < count && status == SA2A_OK; i++)
        status = SA2A_CU(cuMemcpyAsync, copies->to[i], copies->from[i], copies->lens[i], stream);
    return status;
}

sa2a_status_t sa2a_gpu_pack(sa2a_gpu_t *gpu, const sa2a_cuda_chunk_t *chunks, size_t n_chunks,
                            size_t alignment, uint8_t *target, sa2a_stream_t stream)
{
    sa2a_status_t status = sa2a_device_enter(gpu->device);
    if (status != SA2A_OK)
        return status;

    copies_t copies; /* too large to clear for each call */
    copies.count = 0;
    for (size_t i = 0, offset = 0; i < n_chunks && status == SA2A_OK; i++) {
        if (chunks[i].len == 0)
            continue;
        copies.to[copies.count] = target + offset;
        copies.from[copies.count] = chunks[i].data;
        copies.lens[copies.count] = chunks[i].len;
        offset = sa2a_align_up(offset + chunks[i].len, alignment);
        if (++copies.count == COPIES_PER_BATCH)
            status = submit(&copies, stream);
    }
    if (status == SA2A_OK)
        status = submit(&copies, stream);
    sa2a_device_leave();
    return status;
}
