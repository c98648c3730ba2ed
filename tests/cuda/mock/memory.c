/* The mock driver's memory. An allocation is a memfd, so its descriptor works in another process.
 * Device addresses are inaccessible pages; the bytes are at another address, the alias. */
#include "state.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define GRANULE (2 * SA2A_MIB)

typedef enum range_kind { RESERVED, MAPPED, PINNED, RANGE_KINDS } range_kind_t;

typedef struct allocation {
    sa2a_list_t node;
    sa2a_cu_handle_t handle; /* 0 once it is released */
    size_t refs;             /* the handle and the mappings */
    int fd;                  /* holds the bytes, and then `kind` */
    uint8_t *alias;
    size_t size;
    sa2a_cu_allocation_t kind;
    bool imported;
} allocation_t;

typedef struct range {
    sa2a_list_t node;
    range_kind_t kind;
    uintptr_t base;
    size_t size;
    allocation_t *allocation; /* this and the next are a mapping's */
    int access[MOCK_GPUS];
} range_t;

static sa2a_list_t allocations = {&allocations, &allocations};
static sa2a_list_t ranges = {&ranges, &ranges};
static sa2a_cu_handle_t last_handle;

/* ---- Ranges of addresses ---- */

static range_t *overlapping(range_kind_t kind, const void *data, size_t len)
{
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): a range leaves the list before it is freed */
    SA2A_LIST_FOREACH (range_t, range, &ranges, node) {
        if (range->kind == kind && (uintptr_t)data < range->base + range->size &&
            range->base < (uintptr_t)data + len)
            return range;
    }
    return NULL;
}

static range_t *containing(range_kind_t kind, const void *data, size_t len)
{
    range_t *range = overlapping(kind, data, 1);
    return range != NULL && (uintptr_t)data + len <= range->base + range->size ? range : NULL;
}

static range_t *exactly(range_kind_t kind, const void *base, size_t size)
{
    range_t *range = containing(kind, base, size);
    MOCK_REQUIRE(range != NULL && range->size == size, "no range has these bounds");
    return range;
}

static range_t *range_add(range_kind_t kind, const void *base, size_t size)
{
    MOCK_REQUIRE(overlapping(kind, base, size) == NULL, "the addresses are in use");
    range_t *range = mock_new(sizeof(*range));
    *range = (range_t){.kind = kind, .base = (uintptr_t)base, .size = size};
    sa2a_list_append(&ranges, &range->node);
    return range;
}

static void range_free(range_t *range)
{
    sa2a_list_remove(&range->node);
    free(range);
}

static void *reserve(size_t size)
{
    void *base = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    MOCK_REQUIRE(base != MAP_FAILED, "out of addresses");
    range_add(RESERVED, base, size);
    return base;
}

static void unreserve(void *base, size_t size)
{
    MOCK_REQUIRE(overlapping(MAPPED, base, size) == NULL, "some of the addresses are mapped");
    range_free(exactly(RESERVED, base, size));
    munmap(base, size);
}

/* ---- Physical allocations ---- */

static allocation_t *allocation_open(int fd)
{
    struct stat file;
    MOCK_REQUIRE(fd >= 0 && fstat(fd, &file) == 0, "a bad descriptor");
    allocation_t *allocation = mock_new(sizeof(*allocation));
    size_t size = (size_t)file.st_size - sizeof(allocation->kind);
    MOCK_REQUIRE(size % GRANULE == 0 && pread(fd, &allocation->kind, sizeof(allocation->kind),
                                              (off_t)size) == sizeof(allocation->kind),
                 "the descriptor is not that of an allocation");
    allocation->alias = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    MOCK_REQUIRE(allocation->alias != MAP_FAILED, "out of addresses");
    allocation->handle = ++last_handle;
    allocation->refs = 1;
    allocation->fd = fd;
    allocation->size = size;
    sa2a_list_append(&allocations, &allocation->node);
    return allocation;
}

/* NULL if the GPU is full. */
static allocation_t *allocation_create(const sa2a_cu_allocation_t *kind, size_t size)
{
    size_t used = size;
    SA2A_LIST_FOREACH (allocation_t, other, &allocations, node)
        used += !other->imported && other->kind.location.id == kind->location.id ? other->size : 0;
    if (used > mock_settings.capacity)
        return NULL;
    int fd = memfd_create("mock-gpu", MFD_CLOEXEC);
    MOCK_REQUIRE(pwrite(fd, kind, sizeof(*kind), (off_t)size) == sizeof(*kind), "no memfd");
    return allocation_open(fd);
}

static void allocation_unref(allocation_t *allocation)
{
    if (--allocation->refs > 0)
        return;
    sa2a_list_remove(&allocation->node);
    munmap(allocation->alias, allocation->size);
    close(allocation->fd);
    free(allocation);
}

static allocation_t *allocation_of(sa2a_cu_handle_t handle)
{
    SA2A_LIST_FOREACH (allocation_t, allocation, &allocations, node) {
        if (allocation->handle == handle && handle != 0)
            return allocation;
    }
    mock_abort(__func__, "no such handle");
}

static void unmap(range_t *mapping)
{
    allocation_unref(mapping->allocation);
    range_free(mapping);
}

/* ---- For the rest of the mock, and for tests ---- */

void *mock_resolve(int gpu, const void *data, size_t len, bool writes)
{
    if (overlapping(RESERVED, data, len) == NULL)
        return (void *)(uintptr_t)data; /* NOLINT(performance-no-int-to-ptr): drops the const */
    const range_t *mapping = containing(MAPPED, data, len);
    MOCK_REQUIRE(mapping != NULL, "a GPU uses memory that is not mapped");
    MOCK_REQUIRE(mapping->access[gpu] >= (writes ? SA2A_CU_ACCESS_READ_WRITE : SA2A_CU_ACCESS_READ),
                 "a GPU uses memory without the right to");
    return mapping->allocation->alias + ((uintptr_t)data - mapping->base);
}

bool mock_is_pageable(const void *data, size_t len)
{
    return containing(RESERVED, data, len) == NULL && containing(PINNED, data, len) == NULL;
}

bool mock_can_write(int gpu, const void *data)
{
    MOCK_LOCKED;
    const range_t *mapping = containing(MAPPED, data, 1);
    return mapping != NULL && mapping->access[gpu] == SA2A_CU_ACCESS_READ_WRITE;
}

const char *mock_memory_leak(void)
{
    static const char *const names[RANGE_KINDS] = {"a reservation", "a mapping", "pinned memory"};
    const range_t *range = SA2A_LIST_LAST(&ranges, range_t, node);
    if (range != NULL)
        return names[range->kind];
    return sa2a_list_empty(&allocations) ? NULL : "an allocation";
}

void *mock_alloc(int gpu, size_t len)
{
    MOCK_LOCKED;
    size_t size = sa2a_align_up(len, GRANULE);
    void *base = reserve(size);
    range_t *mapping = range_add(MAPPED, base, size);
    mapping->allocation = allocation_create(&(sa2a_cu_allocation_t){.location.id = gpu}, size);
    MOCK_REQUIRE(mapping->allocation != NULL, "the GPU is full");
    mapping->access[gpu] = SA2A_CU_ACCESS_READ_WRITE;
    return base;
}

void mock_free(void *data)
{
    MOCK_LOCKED;
    range_t *mapping = containing(MAPPED, data, 1);
    MOCK_REQUIRE(mapping != NULL, "no such allocation");
    size_t size = mapping->size;
    unmap(mapping);
    unreserve(data, size);
}

/* ---- The driver's calls ---- */

int cuMemGetAllocationGranularity(size_t *size_p, const sa2a_cu_allocation_t *kind, int which)
{
    MOCK_CALL(MOCK_WORK);
    MOCK_REQUIRE(kind->type == SA2A_CU_ALLOCATION_PINNED && which <= 1, "an unknown kind");
    *size_p = GRANULE;
    return SA2A_CU_SUCCESS;
}

int cuMemAddressReserve(void **base_p, size_t size, size_t alignment, void *hint, uint64_t flags)
{
    MOCK_CALL(MOCK_WORK);
    MOCK_REQUIRE(size % GRANULE == 0 && alignment <= GRANULE && hint == NULL && flags == 0,
                 "a bad argument");
    *base_p = reserve(size);
    return SA2A_CU_SUCCESS;
}

int cuMemAddressFree(void *base, size_t size)
{
    MOCK_CALL(MOCK_IN_CONTEXT);
    unreserve(base, size);
    return SA2A_CU_SUCCESS;
}

int cuMemCreate(sa2a_cu_handle_t *handle_p, size_t size, const sa2a_cu_allocation_t *kind,
                uint64_t flags)
{
    MOCK_CALL(MOCK_WORK);
    MOCK_REQUIRE(size > 0 && size % GRANULE == 0 && flags == 0, "not whole granules");
    MOCK_REQUIRE(kind->location.id == mock_current_gpu(), "another GPU's context is current");
    MOCK_REQUIRE(!kind->rdma_capable, "this GPU has no GPUDirect RDMA");
    const allocation_t *allocation = allocation_create(kind, size);
    if (allocation == NULL)
        return SA2A_CU_OUT_OF_MEMORY;
    *handle_p = allocation->handle;
    return SA2A_CU_SUCCESS;
}

int cuMemRelease(sa2a_cu_handle_t handle)
{
    MOCK_CALL(MOCK_IN_CONTEXT);
    allocation_t *allocation = allocation_of(handle);
    allocation->handle = 0;
    allocation_unref(allocation);
    return SA2A_CU_SUCCESS;
}

int cuMemMap(void *base, size_t size, size_t offset, sa2a_cu_handle_t handle, uint64_t flags)
{
    MOCK_CALL(MOCK_WORK);
    allocation_t *allocation = allocation_of(handle);
    const range_t *reservation = containing(RESERVED, base, size);
    MOCK_REQUIRE(reservation != NULL && ((uintptr_t)base - reservation->base) % GRANULE == 0,
                 "not granules of a reservation");
    MOCK_REQUIRE(size == allocation->size && offset == 0 && flags == 0, "not a whole allocation");
    range_add(MAPPED, base, size)->allocation = allocation;
    allocation->refs++;
    return SA2A_CU_SUCCESS;
}

int cuMemUnmap(void *base, size_t size)
{
    MOCK_CALL(MOCK_IN_CONTEXT);
    range_t *mapping = exactly(MAPPED, base, size);
    bool imported = mapping->allocation->imported;
    unmap(mapping);

    /* The driver may or may not wait, so this protects no kernel. It waits where that does most
     * harm: for memory that goes when another process says so. */
    if (imported)
        mock_wait_for_device();
    return SA2A_CU_SUCCESS;
}

int cuMemSetAccess(void *base, size_t size, const sa2a_cu_access_t *list, size_t count)
{
    MOCK_CALL(MOCK_WORK);
    range_t *mapping = exactly(MAPPED, base, size);
    for (size_t i = 0; i < count; i++) {
        int gpu = list[i].location.id;
        if (gpu != mapping->allocation->kind.location.id && mock_settings.no_peer_access)
            return MOCK_INVALID_DEVICE;
        mapping->access[gpu] = list[i].flags;
    }
    return SA2A_CU_SUCCESS;
}

int cuMemGetAccess(uint64_t *flags_p, const sa2a_cu_location_t *location, void *address)
{
    MOCK_CALL(MOCK_WORK);
    const range_t *mapping = containing(MAPPED, address, 1);
    MOCK_REQUIRE(mapping != NULL, "the address is not mapped");
    if (location->id < 0 || location->id >= MOCK_GPUS)
        return MOCK_INVALID_DEVICE;
    *flags_p = (uint64_t)mapping->access[location->id];
    return SA2A_CU_SUCCESS;
}

int cuMemExportToShareableHandle(void *fd_p, sa2a_cu_handle_t handle, int type, uint64_t flags)
{
    MOCK_CALL(MOCK_WORK);
    const allocation_t *allocation = allocation_of(handle);
    MOCK_REQUIRE(type == allocation->kind.handle_types && flags == 0, "it was not made shareable");
    *(int *)fd_p = dup(allocation->fd);
    return SA2A_CU_SUCCESS;
}

int cuMemImportFromShareableHandle(sa2a_cu_handle_t *handle_p, intptr_t fd, int type)
{
    MOCK_CALL(MOCK_WORK);
    MOCK_REQUIRE(type == SA2A_CU_HANDLE_POSIX_FD, "an unknown kind of handle");
    allocation_t *allocation = allocation_open(dup((int)fd));
    allocation->imported = true;
    *handle_p = allocation->handle;
    return SA2A_CU_SUCCESS;
}

int cuMemGetAddressRange_v2(void **base_p, size_t *size_p, const void *address)
{
    MOCK_CALL(MOCK_WORK);
    const range_t *mapping = containing(MAPPED, address, 1);
    if (mapping == NULL)
        return MOCK_NOT_FOUND;
    *base_p = (void *)mapping->base; /* NOLINT(performance-no-int-to-ptr) */
    *size_p = mapping->size;
    return SA2A_CU_SUCCESS;
}

int cuMemHostRegister_v2(void *base, size_t size, unsigned flags)
{
    MOCK_CALL(MOCK_WORK);
    MOCK_REQUIRE(flags == SA2A_CU_REGISTER_PORTABLE, "other contexts would see it as pageable");
    range_add(PINNED, base, size);
    return SA2A_CU_SUCCESS;
}

int cuMemHostUnregister(void *base)
{
    MOCK_CALL(MOCK_IN_CONTEXT);
    range_t *range = containing(PINNED, base, 1);
    MOCK_REQUIRE(range != NULL && range->base == (uintptr_t)base, "the memory is not pinned");
    range_free(range);
    return SA2A_CU_SUCCESS;
}
