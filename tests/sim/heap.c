#include "heap.h"

#include "faults.h"
#include "report.h"

#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { PAGE_BYTES = 4096, POISON = 0xdb };

void *__real_malloc(size_t size);
void *__real_calloc(size_t n, size_t size);
void *__real_realloc(void *old, size_t size);
void __real_free(void *data);

void *__wrap_malloc(size_t size);
void *__wrap_calloc(size_t n, size_t size);
void *__wrap_realloc(void *old, size_t size);
void __wrap_free(void *data);
void *__wrap_mmap(void *at, size_t size, int protection, int flags, int fd, off_t offset);
int __wrap_munmap(void *base, size_t size);
int __wrap_madvise(void *base, size_t size, int advice);
void __wrap_sa2a_place_memory(void *base, size_t size);

typedef struct scratch {
    struct scratch *next;
    max_align_t bytes[];
} scratch_t;

static scratch_t *scratch;
static long n_allocations, n_mappings, n_lent;

void heap_init(void)
{
    /* Slabs come from the heap, which keeps its pages: faulting them in anew would take most of
     * each run. It also lets AddressSanitizer see a slab that is used after it was unmapped. */
    mallopt(M_MMAP_MAX, 0);
    mallopt(M_TRIM_THRESHOLD, INT32_MAX);
}

static void *must_have(void *data)
{
    CHECK(data != NULL, "the simulator itself is out of memory");
    return data;
}

static void *allocate_aligned(size_t size, size_t alignment)
{
    void *data = NULL;
    return must_have(posix_memalign(&data, alignment, size) == 0 ? data : NULL);
}

void *heap_scratch(size_t size)
{
    scratch_t *added = must_have(__real_calloc(1, sizeof(*added) + size));
    added->next = scratch;
    scratch = added;
    return added->bytes;
}

void *heap_lend(size_t size, size_t alignment)
{
    n_lent++;
    return allocate_aligned(sa2a_max(size, 1), alignment);
}

void heap_take_back(void *data, size_t size)
{
    n_lent--;
    __real_free(memset(data, POISON, size));
}

void heap_end_run(void)
{
    CHECK(n_allocations == 0 && n_mappings == 0 && n_lent == 0,
          "%ld allocations, %ld slabs and %ld of the user's buffers have leaked", n_allocations,
          n_mappings, n_lent);
    for (scratch_t *next; scratch != NULL; scratch = next) {
        next = scratch->next;
        __real_free(scratch);
    }
}

/* Returns whether to allocate, and then adds `change` to `*count`. */
static bool grant(long *count, long change)
{
    if (faults_refuse_allocation()) {
        errno = ENOMEM;
        return false;
    }
    *count += change;
    return true;
}

void *__wrap_malloc(size_t size)
{
    /* Poisoned, so that a field left unset has the same wrong value in a replay. */
    return grant(&n_allocations, 1) ? memset(must_have(__real_malloc(size)), POISON, size) : NULL;
}

void *__wrap_calloc(size_t n, size_t size)
{
    return grant(&n_allocations, 1) ? must_have(__real_calloc(n, size)) : NULL;
}

void *__wrap_realloc(void *old, size_t size)
{
    return grant(&n_allocations, old == NULL) ? must_have(__real_realloc(old, size)) : NULL;
}

void __wrap_free(void *data)
{
    n_allocations -= data != NULL;
    __real_free(data);
}

void *__wrap_mmap(void *at, size_t size, int protection, int flags, int fd, off_t offset)
{
    (void)protection;
    CHECK(at == NULL && (flags & MAP_ANONYMOUS) && fd < 0 && offset == 0,
          "only anonymous mappings are simulated");
    return grant(&n_mappings, 1) ? allocate_aligned(size, PAGE_BYTES) : MAP_FAILED;
}

int __wrap_munmap(void *base, size_t size)
{
    (void)size;
    n_mappings--;
    __real_free(base);
    return 0;
}

int __wrap_madvise(void *base, size_t size, int advice)
{
    /* Spoiling the ends of each page is enough to show that one in use was given back. */
    for (size_t at = 0; advice == MADV_DONTNEED && at < size; at += PAGE_BYTES) {
        memset((char *)base + at, POISON, SA2A_CACHE_LINE);
        memset((char *)base + at + PAGE_BYTES - SA2A_CACHE_LINE, POISON, SA2A_CACHE_LINE);
    }
    return 0;
}

void __wrap_sa2a_place_memory(void *base, size_t size)
{
    (void)base;
    (void)size;
}
