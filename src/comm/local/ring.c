#include "comm/local/ring.h"

#include "memory/slab.h"

#include <sys/mman.h>

static void start(sa2a_ring_t *ring, void *memory, sa2a_ring_side_t side)
{
    *ring = (sa2a_ring_t){memory, side, sa2a_counter_origin, sa2a_counter_origin};
}

sa2a_status_t sa2a_ring_create(sa2a_ring_t *ring, int *fd_p)
{
    void *memory;
    sa2a_status_t status = sa2a_memfd_create("sa2a-ring", sizeof(sa2a_ring_memory_t),
                                             SA2A_OTHERS_WRITE, fd_p, &memory);
    if (status == SA2A_OK) {
        start(ring, memory, SA2A_RING_READER);
        atomic_init(&ring->memory->consumed.value, ring->consumed);
    }
    return status;
}

sa2a_status_t sa2a_ring_map(sa2a_ring_t *ring, int fd)
{
    void *memory;
    sa2a_status_t status =
        sa2a_memfd_map(fd, sizeof(sa2a_ring_memory_t), SA2A_OTHERS_WRITE, &memory);
    if (status == SA2A_OK)
        start(ring, memory, SA2A_RING_WRITER);
    return status;
}

void sa2a_ring_unmap(sa2a_ring_t *ring)
{
    if (ring->memory != NULL)
        munmap(ring->memory, sizeof(*ring->memory));
    ring->memory = NULL;
}
