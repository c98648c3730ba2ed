#include "comm/ucx/reserve.h"

#include "comm/ucx/imports.h"
#include "util/error.h"
#include "util/system.h"

#include <dlfcn.h>
#include <link.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Half of it covers a new endpoint and one more step of growth in each of UCX's pools. It is given
 * up piece by piece, so that the host cannot take what UCX has not needed yet. */
#define PIECE_BYTES (2 * SA2A_MIB)
enum { N_PIECES = 24 };

static _Atomic(void *) pieces[N_PIECES];
static atomic_int n_pieces;

typedef struct tls_index {
    uint64_t module;
    uint64_t offset;
} tls_index_t;

/* What UCX's imports were bound to, which need not be what this library's are. */
typedef struct originals {
    __typeof__(malloc) *malloc;
    __typeof__(calloc) *calloc;
    __typeof__(realloc) *realloc;
    __typeof__(free) *free;
    __typeof__(posix_memalign) *posix_memalign;
    __typeof__(strdup) *strdup;
    __typeof__(mmap) *mmap;
    __typeof__(shmat) *shmat;
    void *(*__tls_get_addr)(tls_index_t *index);
} originals_t;

static originals_t original;

sa2a_status_t sa2a_ucx_reserve_fill(void)
{
    for (size_t i = 0; i < N_PIECES; i++) {
        if (pieces[i] != NULL)
            continue;
        void *piece = sa2a_room_take(PIECE_BYTES);
        if (piece == NULL)
            return SA2A_FAIL(SA2A_ERR_NO_MEMORY,
                             "out of memory: UCX needs %zu MiB of address space in reserve",
                             N_PIECES * PIECE_BYTES / SA2A_MIB);
        if (atomic_compare_exchange_strong(&pieces[i], &(void *){NULL}, piece))
            n_pieces++;
        else
            munmap(piece, PIECE_BYTES);
    }
    return SA2A_OK;
}

sa2a_status_t sa2a_ucx_reserve_check(void)
{
    if (atomic_load_explicit(&n_pieces, memory_order_relaxed) > N_PIECES / 2)
        return SA2A_OK;
    sa2a_status_t status = sa2a_ucx_reserve_fill();
    return n_pieces > N_PIECES / 2 ? SA2A_OK : status;
}

/* False if there is nothing left to give up. */
static bool draw(void)
{
    for (size_t i = 0; i < N_PIECES; i++) {
        void *piece = atomic_exchange(&pieces[i], NULL);
        if (piece != NULL) {
            n_pieces--;
            munmap(piece, PIECE_BYTES);
            return true;
        }
    }
    return false;
}

static void *own_malloc(size_t size)
{
    void *block = original.malloc(size);
    return block == NULL && draw() ? own_malloc(size) : block;
}

static void *own_calloc(size_t n, size_t size)
{
    void *block = original.calloc(n, size);
    return block == NULL && draw() ? own_calloc(n, size) : block;
}

static void *own_realloc(void *old, size_t size)
{
    void *block = original.realloc(old, size);
    return block == NULL && size > 0 && draw() ? own_realloc(old, size) : block;
}

static int own_posix_memalign(void **block_p, size_t alignment, size_t size)
{
    int failure = original.posix_memalign(block_p, alignment, size);
    return failure == ENOMEM && draw() ? own_posix_memalign(block_p, alignment, size) : failure;
}

static char *own_strdup(const char *text)
{
    char *copy = original.strdup(text);
    return copy == NULL && draw() ? own_strdup(text) : copy;
}

/* UCX reads the routing table whenever it starts or stops using a TCP device, and aborts if it
 * cannot, for any reason. It only prefers the default route, so an empty table will do. */
static FILE *own_fopen(const char *path, const char *mode)
{
    static char no_routes[] = "\n";
    FILE *file = fopen(path, mode);
    if (file == NULL && strcmp(path, "/proc/net/route") == 0)
        file = fmemopen(no_routes, strlen(no_routes), "r");
    return file == NULL && errno == ENOMEM && draw() ? own_fopen(path, mode) : file;
}

/* UCX asks for huge pages first, and expects to be refused. */
static void *own_mmap(void *place, size_t size, int protection, int flags, int fd, off_t offset)
{
    void *base = original.mmap(place, size, protection, flags, fd, offset);
    bool starved = base == MAP_FAILED && errno == ENOMEM && !(flags & MAP_HUGETLB);
    return starved && draw() ? own_mmap(place, size, protection, flags, fd, offset) : base;
}

static void *own_shmat(int id, const void *place, int flags)
{
    void *base = original.shmat(id, place, flags);
    return (intptr_t)base == -1 && errno == ENOMEM && draw() ? own_shmat(id, place, flags) : base;
}

/* UCX maps its queues of callbacks this way. Like syscall(), this always passes on six words. */
static long own_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    long result = syscall(number, a, b, c, d, e, f);
    bool starved = result == -1 && errno == ENOMEM && (number == SYS_mmap || number == SYS_mremap);
    return starved && draw() ? own_syscall(number, a, b, c, d, e, f) : result;
}

/* The loader allocates a library's thread-local data at a thread's first use, out of reach, and
 * ends the process if it cannot. Room made just before can be taken by another thread. So UCX's few
 * bytes are kept here, in storage that every thread has from its start. */
static _Thread_local struct {
    uint64_t data[5];
    uint32_t module; /* whose they are, or 0 */
    bool decided;
} lodging;

static int offer_lodging(struct dl_phdr_info *library, size_t size, void *arg)
{
    const tls_index_t *index = arg;
    (void)size;
    if (library->dlpi_tls_modid != index->module || library->dlpi_tls_data != NULL)
        return 0;
    for (size_t i = 0; i < library->dlpi_phnum; i++) {
        const Elf64_Phdr *segment = &library->dlpi_phdr[i];
        if (segment->p_type == PT_TLS && segment->p_filesz == 0 &&
            segment->p_memsz <= sizeof(lodging.data) && segment->p_align <= sizeof(*lodging.data) &&
            index->offset < segment->p_memsz) /* some processors bias it */
            lodging.module = (uint32_t)index->module;
    }
    return 1;
}

static void *own_tls_get_addr(tls_index_t *index)
{
    if (!lodging.decided) {
        lodging.decided = true;
        dl_iterate_phdr(offer_lodging, index);
        if (lodging.module == 0)
            original.free(own_malloc(4 * SA2A_KIB));
    }
    return index->module == lodging.module ? (char *)lodging.data + index->offset
                                           : original.__tls_get_addr(index);
}

void sa2a_ucx_reserve_connect(void)
{
#define SYMBOL(name)                       \
    {                                      \
#name, offsetof(originals_t, name) \
    }
    static const sa2a_symbol_t symbols[] = {
        SYMBOL(malloc), SYMBOL(calloc),         SYMBOL(realloc),
        SYMBOL(free),   SYMBOL(posix_memalign), SYMBOL(strdup),
        SYMBOL(mmap),   SYMBOL(shmat),          SYMBOL(__tls_get_addr)};
#undef SYMBOL
    if (sa2a_symbols_bind(RTLD_DEFAULT, symbols, SA2A_COUNT_OF(symbols), &original) != NULL)
        return;
    SA2A_UCX_REDIRECT(malloc, own_malloc);
    SA2A_UCX_REDIRECT(calloc, own_calloc);
    SA2A_UCX_REDIRECT(realloc, own_realloc);
    SA2A_UCX_REDIRECT(posix_memalign, own_posix_memalign);
    SA2A_UCX_REDIRECT(strdup, own_strdup);
    SA2A_UCX_REDIRECT(fopen, own_fopen);
    SA2A_UCX_REDIRECT(mmap, own_mmap);
    SA2A_UCX_REDIRECT(shmat, own_shmat);
    SA2A_UCX_REDIRECT(syscall, own_syscall);
    SA2A_UCX_REDIRECT(__tls_get_addr, own_tls_get_addr);
}
