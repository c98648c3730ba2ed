/* Makes bundles of the user's chunks, and sends each when its owner has room. */
#include "shuffle/checksum.h"
#include "shuffle/internal.h"

#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

/* A reservation starts another bundle for an owner once one has reached either of these. */
#define LARGEST_INDEX (4 * MIB)
#define LARGEST_PAYLOAD (1024 * MIB)

/* A sender looks at how much it has lent once in this many bytes. */
#define LOAN_CHECK_BYTES (256 * KIB)

/* Beside writing this many bytes, a system call costs little. */
#define WORTH_POPULATING (256 * KIB)

typedef struct bundle {
    int owner;
    uint8_t *index;
    size_t index_len;
    sa2a_buffer_t *buffer; /* the payload, unless it is to be copied from `data` */
    const void *data;
    size_t len;
} bundle_t;

struct sa2a_reservation {
    sa2a_shuffle_t *shuffle;
    bundle_t *bundles;
    size_t n_bundles, n_sent;
};

/* How one call sends its bundles. */
typedef struct sending {
    int timeout_ms;
    const sa2a_stream_t *stream; /* NULL if no stream writes the payloads */
    int64_t first_refusal_ms;    /* 0 until there is one */
} sending_t;

/* ---- Sending a bundle ---- */

/* What a rank has lent stays in its resident size, but only the borrowers can spill it. */
static bool is_crowded(sa2a_shuffle_t *shuffle, size_t len)
{
    uint64_t budget = shuffle->params.host_budget;
    if (budget == 0)
        return false;
    size_t before = atomic_fetch_add_explicit(&shuffle->inserted_bytes, len, memory_order_relaxed);
    if (before % LOAN_CHECK_BYTES + len < LOAN_CHECK_BYTES)
        return atomic_load_explicit(&shuffle->crowded, memory_order_relaxed);

    /* The counters from `resident_bytes` on would cost system calls. */
    sa2a_comm_counters_t counters = {.struct_size = offsetof(sa2a_comm_counters_t, resident_bytes)};
    sa2a_comm_counters(shuffle->comm, &counters);
    bool crowded = counters.lent_bytes + sa2a_store_borrowed(shuffle->store) > budget - budget / 8;
    atomic_store_explicit(&shuffle->crowded, crowded, memory_order_relaxed);
    return crowded;
}

static sa2a_status_t try_send(sa2a_exchange_t *ex, const bundle_t *bundle,
                              const sa2a_stream_t *stream)
{
    if (bundle->buffer != NULL && stream != NULL)
        return sa2a_cuda_insert_buffer(ex, bundle->owner, bundle->index, bundle->index_len,
                                       bundle->buffer, bundle->len, *stream);
    if (bundle->buffer != NULL)
        return sa2a_insert_buffer(ex, bundle->owner, bundle->index, bundle->index_len,
                                  bundle->buffer, bundle->len);
    sa2a_cuda_chunk_t chunk = {bundle->index, bundle->index_len, bundle->data, bundle->len};
    if (stream != NULL)
        return sa2a_cuda_insert(ex, bundle->owner, &chunk, 1, *stream);
    return sa2a_insert(ex, bundle->owner, chunk.meta, chunk.meta_len, chunk.data, chunk.len);
}

static int time_left_ms(sending_t *sending)
{
    if (sending->timeout_ms <= 0)
        return sending->timeout_ms;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    int64_t now_ms = now.tv_sec * 1000 + now.tv_nsec / 1000000;
    if (sending->first_refusal_ms == 0)
        sending->first_refusal_ms = now_ms;
    int64_t left_ms = sending->timeout_ms - (now_ms - sending->first_refusal_ms);
    return left_ms > 0 ? (int)left_ms : 0;
}

static sa2a_status_t send_bundle(sa2a_shuffle_t *shuffle, const bundle_t *bundle,
                                 sending_t *sending)
{
    sa2a_index_entry_t first;
    memcpy(&first, bundle->index, sizeof(first));
    first.crowded = is_crowded(shuffle, bundle->index_len + bundle->len);
    memcpy(bundle->index, &first, sizeof(first));

    sa2a_status_t status;
    for (bool expired = false;
         (status = try_send(shuffle->ex, bundle, sending->stream)) == SA2A_AGAIN;) {
        if (expired)
            return FAIL_PEER(SA2A_TIMEOUT, bundle->owner,
                             "shuffle %" PRIu64 " timed out; rank %d has no room for more",
                             shuffle->params.op_id, bundle->owner);
        uint32_t events;
        int left_ms = time_left_ms(sending);
        status = sa2a_exchange_poll(shuffle->ex, SA2A_WRITABLE, SA2A_ANY_PEER, bundle->owner,
                                    left_ms, &events);
        if (status < 0)
            break;
        expired = left_ms == 0 || status == SA2A_TIMEOUT;
    }
    return sa2a_shuffle_explain(shuffle, status);
}

/* ---- The index ---- */

static sa2a_status_t check_chunk(const sa2a_shuffle_t *shuffle, const sa2a_shuffle_chunk_t *chunk)
{
    if (chunk->meta_len > SA2A_SHUFFLE_MAX_META_LEN || chunk->len >> SA2A_MAX_CHUNK_BITS != 0)
        return FAIL(SA2A_ERR_INVALID,
                    "a chunk with %zu bytes of metadata and %zu of payload is too large",
                    chunk->meta_len, chunk->len);
    if (chunk->meta == NULL && chunk->meta_len > 0)
        return FAIL(SA2A_ERR_INVALID, "the metadata is NULL, but has %zu bytes", chunk->meta_len);
    return sa2a_shuffle_check_partition(shuffle, chunk->partition);
}

static size_t entry_size(const sa2a_shuffle_chunk_t *chunk)
{
    return sizeof(sa2a_index_entry_t) + align_up(chunk->meta_len, 8);
}

static void write_entry(uint8_t *to, const sa2a_shuffle_chunk_t *chunk)
{
    sa2a_index_entry_t entry = {.partition = chunk->partition & (SA2A_MAX_PARTITIONS - 1),
                                .meta_len = (uint32_t)chunk->meta_len,
                                .len = chunk->len};
    memcpy(to, &entry, sizeof(entry));
    if (chunk->meta_len > 0) {
        memset(to + entry_size(chunk) - 8, 0, 8);
        memcpy(to + sizeof(entry), chunk->meta, chunk->meta_len);
    }
}

/* ---- Inserting by copy ---- */

static sa2a_status_t insert(sa2a_shuffle_t *shuffle, const sa2a_shuffle_chunk_t *chunk,
                            const void *data, sending_t sending)
{
    if (shuffle == NULL)
        return FAIL_NULL("the shuffle");
    sa2a_status_t status = check_chunk(shuffle, chunk);
    if (status != SA2A_OK)
        return status;
    uint8_t short_index[256];
    size_t index_len = entry_size(chunk);
    uint8_t *index = index_len <= sizeof(short_index) ? short_index : malloc(index_len);
    if (index == NULL)
        return FAIL_NO_MEMORY("a chunk");

    write_entry(index, chunk);
    bundle_t bundle = {
        sa2a_shuffle_owner(shuffle, chunk->partition), index, index_len, NULL, data, chunk->len};
    status = send_bundle(shuffle, &bundle, &sending);
    if (index != short_index)
        free(index);
    return status;
}

sa2a_status_t sa2a_shuffle_insert(sa2a_shuffle_t *shuffle, uint32_t partition, const void *meta,
                                  size_t meta_len, const void *data, size_t len, int timeout_ms)
{
    return insert(shuffle, &(sa2a_shuffle_chunk_t){partition, len, meta, meta_len}, data,
                  (sending_t){timeout_ms});
}

sa2a_status_t sa2a_shuffle_cuda_insert(sa2a_shuffle_t *shuffle, uint32_t partition,
                                       const void *meta, size_t meta_len, const void *data,
                                       size_t len, sa2a_stream_t stream, int timeout_ms)
{
    return insert(shuffle, &(sa2a_shuffle_chunk_t){partition, len, meta, meta_len}, data,
                  (sending_t){timeout_ms, &stream});
}

sa2a_status_t sa2a_shuffle_declare(sa2a_shuffle_t *shuffle, const char *text, int timeout_ms)
{
    if (shuffle == NULL || text == NULL)
        return FAIL_NULL("the shuffle and the text");
    sa2a_shuffle_chunk_t chunk = {.meta = text, .meta_len = strlen(text)};
    if (chunk.meta_len > SA2A_SHUFFLE_MAX_META_LEN)
        return FAIL(SA2A_ERR_INVALID, "a declaration of %zu bytes is too long", chunk.meta_len);
    /* A rank may have a writer for each of many tasks, and only the first needs to send. */
    uint64_t sum = sa2a_checksum(text, chunk.meta_len, 0);
    if (atomic_load(&shuffle->declared) == sum)
        return SA2A_OK;
    bundle_t bundle = {.index = malloc(entry_size(&chunk)), .index_len = entry_size(&chunk)};
    if (bundle.index == NULL)
        return FAIL_NO_MEMORY("a declaration");
    write_entry(bundle.index, &chunk);
    ((sa2a_index_entry_t *)bundle.index)->is_declaration = true;

    sending_t sending = {timeout_ms};
    sa2a_status_t status = SA2A_OK;
    for (uint32_t i = 0; i < shuffle->n_members && status == SA2A_OK; i++) {
        bundle.owner = shuffle->members[i];
        status = send_bundle(shuffle, &bundle, &sending);
    }
    free(bundle.index);
    if (status == SA2A_OK)
        atomic_store(&shuffle->declared, sum);
    return status;
}

/* ---- Inserting in place ---- */

size_t sa2a_shuffle_reserve_hint(const sa2a_shuffle_t *shuffle)
{
    /* The store leaves an eighth of the budget, for one being written and one being sent. */
    uint64_t budget = shuffle != NULL ? shuffle->params.host_budget : 0;
    return budget == 0 ? 64 * MIB : larger(smaller(budget / 16, 64 * MIB), MIB);
}

/* Makes a bundle longer by one chunk, and returns the offset of its payload. */
static size_t extend(bundle_t *bundle, const sa2a_shuffle_chunk_t *chunk, size_t alignment)
{
    size_t offset = align_up(bundle->len, alignment);
    bundle->index_len += entry_size(chunk);
    bundle->len = offset + chunk->len;
    return offset;
}

/* Sizes the bundles, and sets each chunk's in `homes`. `latest` starts zeroed, and counts the
 * bundles up to each member's last. */
static sa2a_status_t plan(sa2a_reservation_t *reservation, const sa2a_shuffle_chunk_t *chunks,
                          size_t n_chunks, size_t *homes, size_t *latest)
{
    const sa2a_shuffle_t *shuffle = reservation->shuffle;
    for (size_t i = 0; i < n_chunks; i++) {
        sa2a_status_t status = check_chunk(shuffle, &chunks[i]);
        if (status != SA2A_OK)
            return status;
        uint32_t member = sa2a_shuffle_member(shuffle, chunks[i].partition);
        bundle_t *bundles = reservation->bundles;
        const bundle_t *open = latest[member] > 0 ? &bundles[latest[member] - 1] : NULL;
        if (open == NULL || open->index_len >= LARGEST_INDEX || open->len >= LARGEST_PAYLOAD) {
            if ((bundles = grow_array(bundles, reservation->n_bundles, sizeof(*bundles))) == NULL)
                return FAIL_NO_MEMORY("a reservation");
            reservation->bundles = bundles;
            bundles[reservation->n_bundles] = (bundle_t){shuffle->members[member]};
            latest[member] = ++reservation->n_bundles;
        }
        assert(bundles != NULL);
        homes[i] = latest[member] - 1;
        extend(&bundles[homes[i]], &chunks[i], shuffle->params.alignment);
    }
    return SA2A_OK;
}

/* A reservation is written whole, and new pages come faster in one call than in a fault each. A
 * buffer's new pages are its last. Where Linux is older than 5.14, the call does nothing. */
static void populate(sa2a_buffer_t *buffer, size_t len)
{
    enum { POPULATE_WRITE = 23 }; /* MADV_POPULATE_WRITE, which glibc has from 2.35 */
    if (len < WORTH_POPULATING)
        return;
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    char *data = sa2a_buffer_data(buffer), *first = data + -(uintptr_t)data % page;
    len = (size_t)(data + len - first) / page * page;
    unsigned char is_resident;
    if (mincore(first + len - page, page, &is_resident) == 0 && (is_resident & 1) == 0)
        madvise(first, len, POPULATE_WRITE);
}

/* Gives each bundle the memory that was planned for it, and leaves it empty. */
static sa2a_status_t allocate(sa2a_reservation_t *reservation, sa2a_memory_kind_t memory)
{
    sa2a_comm_t *comm = reservation->shuffle->comm;
    sa2a_status_t status = SA2A_OK;
    for (size_t i = 0; i < reservation->n_bundles && status == SA2A_OK; i++) {
        bundle_t *bundle = &reservation->bundles[i];
        if ((bundle->index = malloc(bundle->index_len)) == NULL)
            return FAIL_NO_MEMORY("a reservation");
        status = memory == SA2A_MEMORY_HOST
                     ? sa2a_buffer_alloc(comm, bundle->len, &bundle->buffer)
                     : sa2a_cuda_buffer_alloc(comm, memory, bundle->len, &bundle->buffer);
        if (status == SA2A_OK && memory == SA2A_MEMORY_HOST)
            populate(bundle->buffer, bundle->len);
        bundle->index_len = bundle->len = 0;
    }
    return status;
}

sa2a_status_t sa2a_shuffle_reserve(sa2a_shuffle_t *shuffle, sa2a_memory_kind_t memory,
                                   sa2a_shuffle_chunk_t *chunks, size_t n_chunks,
                                   sa2a_reservation_t **reservation_p)
{
    if (shuffle == NULL || (chunks == NULL && n_chunks > 0) || reservation_p == NULL)
        return FAIL_NULL("the shuffle, the chunks and the output");
    sa2a_reservation_t *reservation = calloc(1, sizeof(*reservation));
    size_t *homes = calloc(n_chunks + shuffle->n_members, sizeof(*homes));
    sa2a_status_t status = SA2A_OK;
    if (reservation == NULL || homes == NULL) {
        status = FAIL_NO_MEMORY("a reservation");
    } else {
        reservation->shuffle = shuffle;
        if ((status = plan(reservation, chunks, n_chunks, homes, homes + n_chunks)) == SA2A_OK)
            status = allocate(reservation, memory);
    }

    for (size_t i = 0; i < n_chunks && status == SA2A_OK; i++) {
        bundle_t *bundle = &reservation->bundles[homes[i]];
        write_entry(bundle->index + bundle->index_len, &chunks[i]);
        chunks[i].data = (uint8_t *)sa2a_buffer_data(bundle->buffer) +
                         extend(bundle, &chunks[i], shuffle->params.alignment);
    }
    free(homes);
    if (status == SA2A_OK)
        *reservation_p = reservation;
    else
        sa2a_reservation_release(reservation);
    return status;
}

static sa2a_status_t commit(sa2a_reservation_t *reservation, sending_t sending)
{
    if (reservation == NULL)
        return FAIL_NULL("the reservation");
    for (; reservation->n_sent < reservation->n_bundles; reservation->n_sent++) {
        bundle_t *bundle = &reservation->bundles[reservation->n_sent];
        sa2a_status_t status = send_bundle(reservation->shuffle, bundle, &sending);
        if (status != SA2A_OK)
            return status;
        bundle->buffer = NULL;
    }
    sa2a_reservation_release(reservation);
    return SA2A_OK;
}

sa2a_status_t sa2a_reservation_commit(sa2a_reservation_t *reservation, int timeout_ms)
{
    return commit(reservation, (sending_t){timeout_ms});
}

sa2a_status_t sa2a_reservation_cuda_commit(sa2a_reservation_t *reservation, sa2a_stream_t stream,
                                           int timeout_ms)
{
    return commit(reservation, (sending_t){timeout_ms, &stream});
}

void sa2a_reservation_release(sa2a_reservation_t *reservation)
{
    if (reservation == NULL)
        return;
    for (size_t i = 0; i < reservation->n_bundles; i++) {
        sa2a_buffer_release(reservation->bundles[i].buffer);
        free(reservation->bundles[i].index);
    }
    free(reservation->bundles);
    free(reservation);
}
