#include "chunk_memory.h"

#include "buffer.h"

#include <stdlib.h>
#include <string.h>

memory_t memory_parse(const char *text)
{
    static const memory_t kinds[] = {
        {"host", SA2A_MEMORY_HOST}, {"pinned", SA2A_MEMORY_PINNED}, {"cuda", SA2A_MEMORY_DEVICE}};

    for (size_t i = 0; i < sizeof(kinds) / sizeof(kinds[0]); i++) {
        if (strcmp(text, kinds[i].name) == 0)
            return kinds[i];
    }
    job_refuse("--buffers takes host, pinned or cuda, not '%s'", text);
}

void memory_open(memory_t *memory)
{
    if (memory->kind == SA2A_MEMORY_DEVICE)
        memory->gpu = gpu_open();
}

void *memory_alloc_own(const memory_t *memory, size_t len)
{
    return memory->gpu != NULL ? memory->gpu->alloc(len) : buffer_reserve(&(buffer_t){0}, len);
}

void memory_free_own(const memory_t *memory, void *data)
{
    if (memory->gpu != NULL)
        memory->gpu->free(data);
    else
        free(data);
}

sa2a_buffer_t *memory_take_buffer(const memory_t *memory, sa2a_comm_t *comm, size_t len)
{
    sa2a_buffer_t *buffer;

    library_require(sa2a_cuda_buffer_alloc(comm, memory->kind, len, &buffer));
    return buffer;
}

sa2a_status_t memory_insert_buffer(const memory_t *memory, sa2a_exchange_t *ex, int dst,
                                   uint64_t meta, sa2a_buffer_t *buffer, size_t len)
{
    if (memory->gpu == NULL)
        return sa2a_insert_buffer(ex, dst, &meta, sizeof(meta), buffer, len);
    return sa2a_cuda_insert_buffer(ex, dst, &meta, sizeof(meta), buffer, len, memory->gpu->stream);
}

void memory_insert_cuda_copy(const memory_t *memory, sa2a_comm_t *comm, sa2a_exchange_t *ex,
                             int dst, uint64_t meta, const void *data, size_t len)
{
    if (memory->gpu != NULL) {
        sa2a_cuda_chunk_t chunk = {&meta, sizeof(meta), data, len};
        library_require(sa2a_cuda_insert(ex, dst, &chunk, 1, memory->gpu->stream));
    } else {
        sa2a_buffer_t *buffer = memory_take_buffer(memory, comm, len);
        memcpy(sa2a_buffer_data(buffer), data, len);
        library_require(memory_insert_buffer(memory, ex, dst, meta, buffer, len));
    }
}
