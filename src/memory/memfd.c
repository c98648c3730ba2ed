#include "memory/memfd.h"

#include "util/error.h"
#include "util/system.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

/* FUTURE_WRITE leaves the creator's mapping writable, and stops all others from writing or from
 * punching holes. */
static int seals_for(sa2a_access_t access)
{
    return F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL |
           (access == SA2A_OTHERS_READ ? F_SEAL_FUTURE_WRITE : 0);
}

static sa2a_status_t size_map_and_seal(int fd, size_t size, sa2a_access_t access, void **base_p)
{
    /* Growing a file past this limit would raise SIGXFSZ. */
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || size > limit.rlim_cur)
        return SA2A_FAIL(SA2A_ERR_SYSTEM, "the file size limit is under %zu bytes", size);
    if (ftruncate(fd, (off_t)size) != 0)
        return SA2A_FAIL_ERRNO(SA2A_ERR_SYSTEM, "ftruncate to %zu bytes", size);

    void *base = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (base == MAP_FAILED)
        return SA2A_FAIL_ERRNO(SA2A_ERR_SYSTEM, "mmap of %zu bytes", size);
    if (fcntl(fd, F_ADD_SEALS, seals_for(access)) != 0) {
        sa2a_status_t status = SA2A_FAIL_ERRNO(SA2A_ERR_SYSTEM, "sealing a memfd");
        munmap(base, size);
        return status;
    }
    *base_p = base;
    return SA2A_OK;
}

sa2a_status_t sa2a_memfd_create(const char *name, size_t size, sa2a_access_t access, int *fd_p,
                                void **base_p)
{
    int fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0)
        return SA2A_FAIL_ERRNO(SA2A_ERR_SYSTEM, "memfd_create");

    sa2a_status_t status = size_map_and_seal(fd, size, access, base_p);
    if (status == SA2A_OK)
        *fd_p = fd;
    else
        sa2a_close(&fd);
    return status;
}

sa2a_status_t sa2a_memfd_map(int fd, size_t size, sa2a_access_t access, void **base_p)
{
    struct stat info;
    int seals = fcntl(fd, F_GET_SEALS);
    if (seals < 0 || (seals & seals_for(access)) != seals_for(access) || fstat(fd, &info) != 0 ||
        (uint64_t)info.st_size != size)
        return SA2A_FAIL(SA2A_ERR_SYSTEM, "the descriptor is not a sealed file of %zu bytes", size);

    int protection = PROT_READ | (access == SA2A_OTHERS_WRITE ? PROT_WRITE : 0);
    void *base = mmap(NULL, size, protection, MAP_SHARED, fd, 0);
    if (base == MAP_FAILED)
        return SA2A_FAIL_ERRNO(SA2A_ERR_SYSTEM, "mmap of %zu bytes", size);
    *base_p = base;
    return SA2A_OK;
}
