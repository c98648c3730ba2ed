/* Every payload is a part of one pseudo-random pattern, and its seed says where that part starts.
 */
#include "sample.h"

#include "fail.h"
#include "stream.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { N_STARTS = 65521, PATTERN_LEN = SAMPLE_MAX_LEN + (64 << 10) };

const char *const memory_names[N_MEMORIES] = {"copied",    "pool",   "wrapped",
                                              "read-only", "pinned", "device"};

static void *writable, *read_only;
static sa2a_stream_t stream; /* NULL without a GPU */

static void *map_pattern(int protection)
{
    uint64_t *words =
        mmap(NULL, PATTERN_LEN, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (words == MAP_FAILED)
        fail("out of memory");
    uint64_t state = 1;
    for (size_t i = 0; i < PATTERN_LEN / sizeof(*words); i++) {
        state = state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
        words[i] = state ^ state >> 32;
    }
    if (mprotect(words, PATTERN_LEN, protection) != 0)
        fail("mprotect: %s", strerror(errno));
    return words;
}

void samples_create(const sa2a_cuda_params_t *cuda)
{
    stream = cuda != NULL ? stream_create(cuda->device) : NULL;
    writable = map_pattern(PROT_READ | PROT_WRITE);
    read_only = map_pattern(PROT_READ);
}

void samples_destroy(void)
{
    if (stream != NULL)
        stream_destroy(stream);
    munmap(writable, PATTERN_LEN);
    munmap(read_only, PATTERN_LEN);
}

static void *bytes_of(const sample_t *sample)
{
    char *pattern = sample->memory == MEMORY_READ_ONLY ? read_only : writable;
    return pattern + sample->seed % N_STARTS;
}

static void keep(void *arg, void *data, size_t len)
{
    (void)arg, (void)data, (void)len;
}

sa2a_status_t sample_insert_buffer(sa2a_exchange_t *ex, int dst, const sample_t *sample,
                                   sa2a_buffer_t *buffer)
{
    if (sample->memory == MEMORY_DEVICE && stream != NULL)
        return sa2a_cuda_insert_buffer(ex, dst, sample, sizeof(*sample), buffer, sample->len,
                                       stream);
    return sa2a_insert_buffer(ex, dst, sample, sizeof(*sample), buffer, sample->len);
}

sa2a_status_t sample_insert(sa2a_comm_t *comm, sa2a_exchange_t *ex, int dst, const sample_t *sample,
                            bool fill)
{
    if (sample->memory == MEMORY_COPIED)
        return sa2a_insert(ex, dst, sample, sizeof(*sample), bytes_of(sample), sample->len);
    if (sample->memory == MEMORY_WRAPPED || sample->memory == MEMORY_READ_ONLY)
        return sa2a_insert_wrapped(ex, dst, sample, sizeof(*sample), bytes_of(sample), sample->len,
                                   keep, NULL);

    /* The host cannot write device memory, so a device chunk is filled from a pinned buffer. */
    bool staged = sample->memory == MEMORY_DEVICE && fill;
    sa2a_memory_kind_t kind =
        sample->memory == MEMORY_DEVICE && !staged ? SA2A_MEMORY_DEVICE : SA2A_MEMORY_PINNED;
    sa2a_buffer_t *buffer;
    sa2a_status_t status = sample->memory == MEMORY_POOL
                               ? sa2a_buffer_alloc(comm, sample->len, &buffer)
                               : sa2a_cuda_buffer_alloc(comm, kind, sample->len, &buffer);
    if (status != SA2A_OK)
        return status;
    if (fill)
        memcpy(sa2a_buffer_data(buffer), bytes_of(sample), sample->len);
    if (!staged)
        return sample_insert_buffer(ex, dst, sample, buffer);

    sa2a_cuda_chunk_t chunk = {sample, sizeof(*sample), sa2a_buffer_data(buffer), sample->len};
    if ((status = sa2a_cuda_insert(ex, dst, &chunk, 1, stream)) == SA2A_OK)
        sa2a_cuda_buffer_release(buffer, stream);
    return status;
}

bool sample_matches(sa2a_comm_t *comm, const sample_t *sample, const sa2a_chunk_t *chunk)
{
    if (chunk->len != sample->len || chunk->len > SAMPLE_MAX_LEN)
        return false;
    if (chunk->memory != SA2A_MEMORY_DEVICE)
        return memcmp(chunk->data, bytes_of(sample), chunk->len) == 0;

    void *copy = must_allocate(chunk->len, 1);
    check(sa2a_cuda_copy_to_host(comm, copy, chunk->data, chunk->len));
    bool matches = memcmp(copy, bytes_of(sample), chunk->len) == 0;
    free(copy);
    return matches;
}
