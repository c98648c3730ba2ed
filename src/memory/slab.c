#include "memory/slab.h"

#include "util/error.h"
#include "util/system.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

/* A seal against writing would also stop the owner from punching holes. A slab's readers are given
 * a read-only descriptor instead. */
enum { SEALS = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL };

/* A smaller slab is for a small job, which a huge page at a time would not suit. */
#define SMALLEST_HUGE_SLAB (2 * SA2A_HUGE_PAGE)

uintptr_t sa2a_page_up(uintptr_t value)
{
    return sa2a_align_up(value, (uintptr_t)getpagesize());
}

uintptr_t sa2a_page_down(uintptr_t value)
{
    return value & ~((uintptr_t)getpagesize() - 1);
}

/* Maps a file at `skew` bytes past a multiple of the size of a huge page. */
static void *map_skewed(int fd, size_t size, int protection, int flags, size_t skew)
{
    size_t len = sa2a_page_up(size);
    uint8_t *room = mmap(NULL, len + SA2A_HUGE_PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (room == MAP_FAILED)
        return mmap(NULL, size, protection, flags, fd, 0);
    size_t before = (skew - (uintptr_t)room) % SA2A_HUGE_PAGE;
    if (before > 0)
        munmap(room, before);
    munmap(room + before + len, SA2A_HUGE_PAGE - before);
    void *base = mmap(room + before, size, protection, flags | MAP_FIXED, fd, 0);
    if (base == MAP_FAILED)
        munmap(room + before, len);
    return base;
}

/* Only a mapping that lines up with huge pages can be given them. A reader's must not line up: the
 * kernel would add a whole huge page to its resident size for each piece that it read. */
static sa2a_status_t map(int fd, size_t size, int protection, sa2a_access_t access, void **base_p)
{
    int flags = MAP_SHARED | (access == SA2A_OTHERS_WRITE ? MAP_POPULATE : 0);
    size_t skew = protection & PROT_WRITE ? 0 : SA2A_HUGE_PAGE / 2;
    void *base = size >= SMALLEST_HUGE_SLAB ? map_skewed(fd, size, protection, flags, skew)
                                            : mmap(NULL, size, protection, flags, fd, 0);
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
        return SA2A_FAIL_OR_AGAIN("memfd_create");

    void *base;
    sa2a_status_t status = ftruncate(fd, (off_t)size) == 0
                               ? map(fd, size, PROT_READ | PROT_WRITE, access, &base)
                               : SA2A_FAIL_ERRNO(SA2A_ERR_SYSTEM, "ftruncate to %zu bytes", size);
    if (status == SA2A_OK && fcntl(fd, F_ADD_SEALS, SEALS) != 0) {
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
    if (seals < 0 || (seals & SEALS) != SEALS || fstat(fd, &info) != 0 ||
        (uint64_t)info.st_size != size)
        return SA2A_FAIL(SA2A_ERR_SYSTEM, "the descriptor is not a sealed file of %zu bytes", size);
    return map(fd, size, PROT_READ | (access == SA2A_OTHERS_WRITE ? PROT_WRITE : 0), access,
               base_p);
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
    *slab = (sa2a_slab_t){.base = base,
                          .size = size,
                          .refs = 1,
                          .fd = fd,
                          .destroy = destroy,
                          .pages_lock = PTHREAD_MUTEX_INITIALIZER};
    *slab_p = slab;
    return SA2A_OK;
}

/* MADV_COLLAPSE would ignore an administrator who has turned huge pages off. */
static bool system_allows_huge_pages(void)
{
    char text[64];
    return sa2a_read_kernel_file("/sys/kernel/mm/transparent_hugepage/enabled", text,
                                 sizeof(text)) &&
           strstr(text, "[never]") == NULL;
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
    sa2a_status_t status = wrap(base, size, fd, slab_p);
    if (status == SA2A_OK && fd >= 0 && size >= SMALLEST_HUGE_SLAB && system_allows_huge_pages())
        (*slab_p)->unsupplied = size;
    return status;
}

sa2a_status_t sa2a_slab_import(int fd, size_t size, sa2a_slab_t **slab_p)
{
    void *base;
    sa2a_status_t status = sa2a_memfd_map(fd, size, SA2A_OTHERS_READ, &base);
    if (status == SA2A_OK && (status = wrap(base, size, -1, slab_p)) == SA2A_OK)
        (*slab_p)->origin = SA2A_SLAB_IMPORTED;
    return status;
}

/* ---- Readers ----
 * Each reader's descriptor holds a lock on a byte of its own. Such a lock belongs to the open file,
 * which a mapping keeps open. So the kernel drops it just when the reader unmaps the slab or
 * dies. */

static struct flock lock_of(uint64_t reader, short type)
{
    return (struct flock){.l_type = type, .l_start = (off_t)reader, .l_len = 1};
}

sa2a_status_t sa2a_slab_export(const sa2a_slab_t *slab, uint64_t reader, int *fd_p)
{
    assert(slab->fd >= 0);
    if (slab->memory == SA2A_MEMORY_DEVICE) {
        *fd_p = fcntl(slab->fd, F_DUPFD_CLOEXEC, 0);
        return *fd_p >= 0 ? SA2A_OK : SA2A_FAIL_OR_AGAIN("copying a descriptor");
    }

    char path[48];
    snprintf(path, sizeof(path), "/proc/thread-self/fd/%d", slab->fd);
    struct flock lock = lock_of(reader, F_RDLCK);
    *fd_p = open(path, O_RDONLY | O_CLOEXEC);
    if (*fd_p >= 0 && fcntl(*fd_p, F_OFD_SETLK, &lock) == 0)
        return SA2A_OK;
    sa2a_status_t status = SA2A_FAIL_OR_AGAIN("opening and locking %s", path);
    sa2a_close(fd_p);
    return status;
}

bool sa2a_slab_is_mapped_by(const sa2a_slab_t *slab, uint64_t reader)
{
    if (slab->fd < 0 || reader == SA2A_READER_IN_PROCESS)
        return slab->refs > 1;
    struct flock lock = lock_of(reader, F_WRLCK);
    return reader == SA2A_READER_UNKNOWN || slab->memory == SA2A_MEMORY_DEVICE ||
           fcntl(slab->fd, F_OFD_GETLK, &lock) != 0 || lock.l_type != F_UNLCK;
}

/* ---- Pages ---- */

void sa2a_slab_supply(sa2a_slab_t *slab, uint8_t *data, size_t len)
{
    /* MADV_POPULATE_WRITE and MADV_COLLAPSE, which glibc has from 2.35 and 2.37. */
    enum { POPULATE_WRITE = 23, COLLAPSE = 25 };
    assert(slab->origin == SA2A_SLAB_LOCAL && (size_t)(data - slab->base) % SA2A_HUGE_PAGE == 0);

    /* The kernel makes a huge page only where there is a small one already. */
    pthread_mutex_lock(&slab->pages_lock);
    for (size_t at = 0; !slab->has_holes && at < len; at += SA2A_HUGE_PAGE)
        madvise(data + at, 1, POPULATE_WRITE);
    if (!slab->has_holes)
        madvise(data, len, COLLAPSE);
    pthread_mutex_unlock(&slab->pages_lock);
}

void sa2a_slab_punch(sa2a_slab_t *slab, uint8_t *data, size_t len)
{
    assert(slab->origin == SA2A_SLAB_LOCAL && slab->memory == SA2A_MEMORY_HOST);
    size_t from = sa2a_page_up((size_t)(data - slab->base));
    size_t to = sa2a_page_down((size_t)(data - slab->base) + len);
    if (from >= to)
        return;

    pthread_mutex_lock(&slab->pages_lock);
    slab->has_holes = true;
    pthread_mutex_unlock(&slab->pages_lock);

    /* The kernel would otherwise fill the holes again, to make huge pages of what is left. */
    madvise(slab->base, slab->size, MADV_NOHUGEPAGE);
    madvise(slab->base + from, to - from, slab->fd >= 0 ? MADV_REMOVE : MADV_DONTNEED);
}

void sa2a_slab_evict(const sa2a_slab_t *slab)
{
    if (slab->origin == SA2A_SLAB_IMPORTED)
        madvise(slab->base, slab->size, MADV_DONTNEED);
}

size_t sa2a_slab_resident(const sa2a_slab_t *slab)
{
    unsigned char pages[4096];
    size_t page = sa2a_page_up(1), step = sizeof(pages) * page, n_resident = 0;
    for (size_t at = 0; slab->memory != SA2A_MEMORY_DEVICE && at < slab->size; at += step) {
        size_t len = sa2a_min(step, slab->size - at);
        if (mincore(slab->base + at, len, pages) != 0)
            break;
        for (size_t i = 0; i * page < len; i++)
            n_resident += pages[i] & 1;
    }
    return n_resident * page;
}

bool sa2a_slab_begin_evacuation(sa2a_slab_t *slab, sa2a_evacuation_t *evacuation)
{
    assert(slab->origin != SA2A_SLAB_LOCAL);
    void *copy = mmap(NULL, slab->size, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (copy == MAP_FAILED)
        return false;
    madvise(copy, slab->size, MADV_NOHUGEPAGE);
    *evacuation = (sa2a_evacuation_t){slab, copy, slab->size, 0};
    return true;
}

void sa2a_slab_keep(sa2a_evacuation_t *evacuation, const uint8_t *data, size_t len)
{
    if (len == 0)
        return;
    size_t offset = (size_t)(data - evacuation->slab->base);
    memcpy(evacuation->copy + offset, data, len);
    evacuation->from = sa2a_min(evacuation->from, sa2a_page_down(offset));
    evacuation->to = sa2a_max(evacuation->to, sa2a_page_up(offset + len));
}

void sa2a_slab_end_evacuation(const sa2a_evacuation_t *evacuation)
{
    sa2a_slab_t *slab = evacuation->slab;
    size_t size = sa2a_page_up(slab->size);
    if (mprotect(evacuation->copy, size, PROT_READ) != 0 ||
        mremap(evacuation->copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, slab->base) ==
            MAP_FAILED) {
        munmap(evacuation->copy, size);
        return;
    }
    slab->origin = SA2A_SLAB_COPIED;
    if (evacuation->from >= evacuation->to)
        return;
    if (evacuation->from > 0)
        munmap(slab->base, evacuation->from);
    if (evacuation->to < size)
        munmap(slab->base + evacuation->to, size - evacuation->to);
    slab->base += evacuation->from;
    slab->size = evacuation->to - evacuation->from;
}
