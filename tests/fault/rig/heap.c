#include "fault/rig/heap.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/mman.h>

__typeof__(malloc) __real_malloc, __wrap_malloc;
__typeof__(calloc) __real_calloc, __wrap_calloc;
__typeof__(realloc) __real_realloc, __wrap_realloc;
__typeof__(free) __real_free, __wrap_free;
__typeof__(mmap) __real_mmap, __wrap_mmap;
__typeof__(munmap) __real_munmap, __wrap_munmap;

static _Atomic int64_t n_requests, n_blocks, mapped_bytes;
static _Atomic int64_t first_refused, end_of_refused;

heap_t heap_now(void)
{
    return (heap_t){n_requests, n_blocks, mapped_bytes};
}

void heap_refuse(int64_t n_granted, int64_t n_refused)
{
    first_refused = n_requests + n_granted;
    end_of_refused = first_refused + n_refused;
}

static bool grant(void)
{
    int64_t number = n_requests++;
    bool granted = number < first_refused || number >= end_of_refused;
    if (!granted)
        errno = ENOMEM;
    return granted;
}

static void *count_new(void *block)
{
    n_blocks += block != NULL;
    return block;
}

void *__wrap_malloc(size_t size)
{
    return grant() ? count_new(__real_malloc(size)) : NULL;
}

void *__wrap_calloc(size_t n, size_t size)
{
    return grant() ? count_new(__real_calloc(n, size)) : NULL;
}

void *__wrap_realloc(void *block, size_t size)
{
    if (block == NULL)
        return __wrap_malloc(size);
    return grant() ? __real_realloc(block, size) : NULL;
}

void __wrap_free(void *block)
{
    n_blocks -= block != NULL;
    __real_free(block);
}

void *__wrap_mmap(void *place, size_t size, int protection, int flags, int fd, off_t offset)
{
    void *base = grant() ? __real_mmap(place, size, protection, flags, fd, offset) : MAP_FAILED;
    if (base != MAP_FAILED)
        mapped_bytes += (int64_t)size;
    return base;
}

int __wrap_munmap(void *base, size_t size)
{
    mapped_bytes -= (int64_t)size;
    return __real_munmap(base, size);
}
