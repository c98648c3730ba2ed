#include "memory/slab.h"

#include "util/error.h"
#include "util/system.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

/* FUTURE_WRITE leaves the creator's mapping writable, but forbids other writes and holes. */
static int seals_for(sa2a_access_t access)
{
    return F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL |
           (access == SA2A_OTHERS_READ ? F_SEAL_FUTURE_WRITE : 0);
}

static sa2a_status_t map(int fd, size_t size, int protection, void **base_p)
{
    void *base = mmap(NULL, size, protection, MAP_SHARED, fd, 0);
    if (base == MAP_FAILED)
        return SA2A_FAIL_ERRNO(SA2A_ERR_SYSTEM, "mmap of %zu bytes", size);
    *base_p = base;
    return SA2A_OK;
}

sa2a_status_t sa2a_memfd_create(const char *name, size_t size, sa2a_access_t access, int *fd_p,
                                void **base_p)
{
    /* Growing a file past this limit would raise SIGXFSZ. */
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || size > limit.rlim_cur)
        return SA2A_FAIL(SA2A_ERR_SYSTEM, "the file size limit is under %zu bytes", size);
    int fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0)
        return SA2A_FAIL_ERRNO(SA2A_ERR_SYSTEM, "memfd_create");

    void *base;
    sa2a_status_t status = ftruncate(fd, (off_t)size) == 0
                               ? map(fd, size, PROT_READ | PROT_WRITE, &base)
                               : SA2A_FAIL_ERRNO(SA2A_ERR_SYSTEM, "ftruncate to %zu bytes", size);
    if (status == SA2A_OK && fcntl(fd, F_ADD_SEALS, seals_for(access)) != 0) {
        status = SA2A_FAIL_ERRNO(SA2A_ERR_SYSTEM, "sealing a memfd");
        munmap(base, size);
    }
    if (status != SA2A_OK) {
        close(fd);
        return status;
    }
    *fd_p = fd;
    *base_p = base;
    return SA2A_OK;
}

sa2a_status_t sa2a_memfd_map(int fd, size_t size, sa2a_access_t access, void **base_p)
{
    struct stat info;
    int seals = fcntl(fd, F_GET_SEALS);
    if (seals < 0 || (seals & seals_for(access)) != seals_for(access) || fstat(fd, &info) != 0 ||
        (uint64_t)info.st_size != size)
        return SA2A_FAIL(SA2A_ERR_SYSTEM, "the descriptor is not a sealed file of %zu bytes", size);
    return map(fd, size, PROT_READ | (access == SA2A_OTHERS_WRITE ? PROT_WRITE : 0), base_p);
}

static void destroy(sa2a_slab_t *slab)
{
    munmap(slab->base, slab->size);
    sa2a_close(&slab->fd);
    free(slab);
}

/* Takes ownership of the mapping and the descriptor, also on failure. */
static sa2a_status_t wrap(void *base, size_t size, int fd, sa2a_slab_t **slab_p)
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
    /* The kernel checks the size of a private mapping against its memory, but not that of a memfd.
     * Mapping a private one first makes an absurd size an error now, rather than a kill later. */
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
    return wrap(base, size, fd, slab_p);
}

sa2a_status_t sa2a_slab_import(int fd, size_t size, sa2a_slab_t **slab_p)
{
    void *base;
    sa2a_status_t status = sa2a_memfd_map(fd, size, SA2A_OTHERS_READ, &base);
    return status == SA2A_OK ? wrap(base, size, -1, slab_p) : status;
}
