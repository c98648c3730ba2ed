#include "memory/slab.h"

#include "memory/memfd.h"
#include "util/error.h"
#include "util/system.h"

#include <stdlib.h>
#include <sys/mman.h>

static void destroy(sa2a_slab_t *slab)
{
    munmap(slab->base, slab->size);
    sa2a_close(&slab->fd);
    free(slab);
}

/* Takes the mapping and the descriptor, also on failure. */
static sa2a_status_t describe(void *base, size_t size, int fd, sa2a_slab_t **slab_p)
{
    sa2a_slab_t *slab = malloc(sizeof(*slab));
    if (slab == NULL) {
        munmap(base, size);
        sa2a_close(&fd);
        return SA2A_FAIL_NO_MEMORY("a slab");
    }
    *slab = (sa2a_slab_t){.base = base, .size = size, .refs = 1, .fd = fd, .destroy = destroy};
    *slab_p = slab;
    return SA2A_OK;
}

sa2a_status_t sa2a_slab_create(size_t size, bool shareable, sa2a_slab_t **slab_p)
{
    /* The kernel weighs a private mapping against the memory that it has, and a memfd not at all.
     * Asking for one first turns an absurd size into an error now, not a kill later. */
    void *base = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (base == MAP_FAILED)
        return SA2A_FAIL_ERRNO(SA2A_ERR_NO_MEMORY, "cannot map a slab of %zu bytes", size);

    int fd = -1;
    void *shared;
    if (shareable &&
        sa2a_memfd_create("sa2a-slab", size, SA2A_OTHERS_READ, &fd, &shared) == SA2A_OK) {
        munmap(base, size);
        base = shared;
    }
    madvise(base, size, MADV_HUGEPAGE);
    return describe(base, size, fd, slab_p);
}

sa2a_status_t sa2a_slab_import(int fd, size_t size, sa2a_slab_t **slab_p)
{
    void *base;
    sa2a_status_t status = sa2a_memfd_map(fd, size, SA2A_OTHERS_READ, &base);
    return status == SA2A_OK ? describe(base, size, -1, slab_p) : status;
}
