#include "shuffle/store.h"

#include "shuffle/file.h"
#include "shuffle/flusher.h"

/* Resident memory may pass the budget by this much before free pages are given back. */
#define TOLERATED_BYTES (12 * MIB)

/* Some batches, and what they count for against the host's budget. */
typedef struct batches {
    sa2a_piece_memory_t **items;
    size_t count;
    uint64_t charge;
    uint64_t borrowed;
    uint64_t pinned; /* by spilling from the device */
} batches_t;

struct sa2a_store {
    atomic_size_t refs; /* the shuffle's, and one for each reader */
    sa2a_comm_t *comm;
    uint32_t n_partitions;
    int n_members;
    uint64_t host_budget, cuda_budget; /* UINT64_MAX for no limit */
    uint64_t pinned_budget;
    sa2a_spill_file_t *file; /* NULL if there is nowhere to spill */
    bool writes_behind;
    sa2a_flusher_t flusher;

    /* The chunks of each partition: those of the run while one is written, and once the store is
     * sealed those that stayed in memory. Each of the latter holds a reference to its memory. */
    sa2a_held_chunk_t **partitions;
    uint64_t *occupied; /* a bit for each partition of which the run has yet to write chunks */

    uint64_t n_added;
    batches_t on_device, on_host, in_run;
    size_t run_word;         /* the first of `occupied` that may have a bit set */
    uint64_t *borrowed_from; /* for each rank, its part of `on_host` */
    bool must_return_loans;

    pthread_mutex_t lock; /* guards the rest, and `partitions` once the store is sealed */
    sa2a_shuffle_counters_t counters;
    uint64_t borrowed;
};

struct sa2a_partition {
    sa2a_store_t *store;
    sa2a_held_chunk_t *next; /* the reader has a reference for this and each later one */
    sa2a_merge_t spilled;
};

/* A partition that was dropped points to this. */
static sa2a_held_chunk_t dropped;

/* ---- Sets of batches ---- */

static void release_batches(batches_t *batches)
{
    for (size_t i = 0; i < batches->count; i++)
        sa2a_piece_memory_unref(batches->items[i]);
    free(batches->items);
    *batches = (batches_t){NULL};
}

static bool add_batch(batches_t *batches, sa2a_piece_memory_t *memory)
{
    sa2a_piece_memory_t **items =
        grow_array(batches->items, batches->count, sizeof(sa2a_piece_memory_t *));
    if (items == NULL)
        return false;
    batches->items = items;
    items[batches->count++] = memory;
    return true;
}

static int by_order(const void *a, const void *b)
{
    uint64_t first = (*(sa2a_piece_memory_t *const *)a)->order;
    uint64_t second = (*(sa2a_piece_memory_t *const *)b)->order;
    return (first > second) - (first < second);
}

static void sort_batches(batches_t *batches)
{
    if (batches->count > 1)
        qsort(batches->items, batches->count, sizeof(sa2a_piece_memory_t *), by_order);
}

/* Puts the chunks of a batch in front of those that their partitions have. Doing so for batches by
 * descending order sorts all the chunks in linear time. */
static void prepend_chunks(sa2a_store_t *store, sa2a_piece_memory_t *memory)
{
    for (size_t i = memory->n_chunks; i-- > 0;) {
        sa2a_held_chunk_t *chunk = &memory->chunks[i];
        chunk->next = store->partitions[chunk->partition];
        store->partitions[chunk->partition] = chunk;
        store->occupied[chunk->partition / 64] |= UINT64_C(1) << chunk->partition % 64;
    }
}

static void release_chunks(sa2a_held_chunk_t *chunk)
{
    while (chunk != NULL && chunk != &dropped) {
        sa2a_piece_memory_t *memory = chunk->memory;
        chunk = chunk->next;
        sa2a_piece_memory_unref(memory);
    }
}

/* ---- A store's life ---- */

static void unref(sa2a_store_t *store)
{
    /* The thread that frees it must see that all others have finished with the file. */
    if (atomic_fetch_sub_explicit(&store->refs, 1, memory_order_acq_rel) > 1)
        return;
    sa2a_spill_file_destroy(store->file);
    free(store);
}

sa2a_status_t sa2a_store_create(sa2a_comm_t *comm, const sa2a_shuffle_params_t *params,
                                sa2a_store_t **store_p)
{
    sa2a_store_t *store = malloc(sizeof(*store));
    if (store == NULL)
        return FAIL_NO_MEMORY("a shuffle");
    int n_ranks = sa2a_comm_size(comm);
    *store = (sa2a_store_t){
        .refs = 1,
        .comm = comm,
        .n_partitions = params->n_partitions,
        .n_members = params->group != NULL ? sa2a_group_size(params->group) : n_ranks,
        .host_budget = params->host_budget != 0 ? params->host_budget : UINT64_MAX,
        .cuda_budget = params->cuda_budget != 0 ? params->cuda_budget : UINT64_MAX,
        .pinned_budget = params->pinned_budget,
        .writes_behind = params->flags & SA2A_WRITE_BEHIND,
        .flusher = SA2A_FLUSHER_INITIALIZER,
        .partitions = calloc(params->n_partitions, sizeof(sa2a_held_chunk_t *)),
        .occupied = calloc(params->n_partitions / 64 + 1, sizeof(uint64_t)),
        .borrowed_from = calloc((size_t)n_ranks, sizeof(uint64_t)),
        .lock = PTHREAD_MUTEX_INITIALIZER};

    sa2a_status_t status = SA2A_OK;
    if (store->partitions == NULL || store->occupied == NULL || store->borrowed_from == NULL)
        status = FAIL_NO_MEMORY("a shuffle");
    else if (params->spill_dir != NULL)
        status = sa2a_spill_file_create(params->spill_dir, params->alignment, &store->file);
    if (status == SA2A_OK)
        *store_p = store;
    else
        sa2a_store_destroy(store);
    return status;
}

void sa2a_store_destroy(sa2a_store_t *store)
{
    if (store == NULL)
        return;
    assert(store->on_device.count + store->on_host.count + store->in_run.count == 0);
    sa2a_flusher_join(&store->flusher);
    for (uint32_t i = 0; store->partitions != NULL && i < store->n_partitions; i++)
        release_chunks(store->partitions[i]);
    free(store->partitions);
    free(store->occupied);
    free(store->borrowed_from);
    unref(store);
}

void sa2a_store_clear(sa2a_store_t *store)
{
    release_batches(&store->on_device);
    release_batches(&store->on_host);
    release_batches(&store->in_run);
    free(store->partitions);
    store->partitions = NULL;
    sa2a_flusher_join(&store->flusher);
    sa2a_spill_file_destroy(store->file);
    store->file = NULL;
}

/* ---- The budget ---- */

static uint64_t host_bytes(const sa2a_store_t *store)
{
    return store->on_host.charge + store->in_run.charge;
}

/* Returns the part of the budget that is for batches. An eighth is left for the reservations that
 * are being written and sent, and the file's index may take up to half. */
static uint64_t room(const sa2a_store_t *store)
{
    uint64_t index = sa2a_spill_file_usage(store->file)->index_bytes;
    return store->host_budget - store->host_budget / 8 - smaller(index, store->host_budget / 2);
}

bool sa2a_store_has_room(const sa2a_store_t *store)
{
    return host_bytes(store) < room(store) && !store->must_return_loans;
}

/* Once it has had to spill, it starts a run at half of its room, and receives into the other half
 * meanwhile. */
static bool needs_run(const sa2a_store_t *store)
{
    if (store->file == NULL || store->on_host.count == 0)
        return false;
    bool has_spilled = sa2a_spill_file_usage(store->file)->bytes > 0;
    return store->must_return_loans || store->on_host.charge > room(store) / (has_spilled ? 2 : 1);
}

/* The pool keeps the pages of its fullest moment, and those of `borrowed` bytes are about to be
 * mapped beside them. If together they pass the budget, this gives the pool's free pages back.
 * Trimming can wait for a whole GPU, so a pool that has device memory is left alone. */
static void make_room_to_read(const sa2a_store_t *store, uint64_t borrowed)
{
    /* The counters from `resident_bytes` on cost system calls, so those before are tried first. */
    sa2a_comm_counters_t pool = {.struct_size = offsetof(sa2a_comm_counters_t, resident_bytes)};
    if (borrowed == 0 || sa2a_comm_counters(store->comm, &pool) != SA2A_OK ||
        pool.device_pool_bytes > 0 || pool.pool_bytes + borrowed <= store->host_budget)
        return;
    pool.struct_size += sizeof(pool.resident_bytes);
    if (sa2a_comm_counters(store->comm, &pool) == SA2A_OK &&
        pool.resident_bytes + borrowed > store->host_budget + TOLERATED_BYTES &&
        pool.resident_bytes > pool.used_bytes + TOLERATED_BYTES)
        sa2a_comm_trim(store->comm);
}

/* Brings the counters up to date, and adds `more` to the totals of what has arrived. */
static void count(sa2a_store_t *store, const sa2a_shuffle_counters_t *more)
{
    sa2a_shuffle_counters_t *counters = &store->counters;
    pthread_mutex_lock(&store->lock);
    counters->chunks_received += more->chunks_received;
    counters->bytes_received += more->bytes_received;
    counters->bytes_to_host += more->bytes_to_host;
    counters->host_bytes = host_bytes(store);
    counters->host_bytes_peak = larger(counters->host_bytes_peak, counters->host_bytes);
    counters->device_bytes = store->on_device.charge;
    counters->device_bytes_peak = larger(counters->device_bytes_peak, counters->device_bytes);
    if (store->file != NULL) {
        counters->bytes_to_file = sa2a_spill_file_usage(store->file)->bytes;
        counters->writes_to_file = sa2a_spill_file_usage(store->file)->writes;
    }
    store->borrowed = store->on_host.borrowed + store->in_run.borrowed;
    pthread_mutex_unlock(&store->lock);
}

sa2a_shuffle_counters_t sa2a_store_counters(sa2a_store_t *store)
{
    pthread_mutex_lock(&store->lock);
    sa2a_shuffle_counters_t counters = store->counters;
    pthread_mutex_unlock(&store->lock);
    return counters;
}

uint64_t sa2a_store_borrowed(sa2a_store_t *store)
{
    pthread_mutex_lock(&store->lock);
    uint64_t borrowed = store->borrowed;
    pthread_mutex_unlock(&store->lock);
    return borrowed;
}

/* ---- Filling ---- */

/* A batch in another rank's pool is resident in both processes. It counts twice here, which pays
 * for what this rank has lent if all ranks send alike. A sender that lends more says so. */
static void charge_loan(sa2a_store_t *store, sa2a_piece_memory_t *memory, bool crowded)
{
    int source = sa2a_order_source(memory->order);
    if (store->host_budget == UINT64_MAX || memory->batch == NULL ||
        strcmp(sa2a_comm_path(store->comm, source), "shared") != 0)
        return;
    memory->evict = true;
    store->on_host.charge += memory->size;
    store->on_host.borrowed += memory->size;
    store->borrowed_from[source] += memory->size;
    if (crowded && store->file != NULL &&
        store->borrowed_from[source] > store->host_budget / 4 / (uint64_t)store->n_members)
        store->must_return_loans = true;
}

sa2a_status_t sa2a_store_add(sa2a_store_t *store, sa2a_piece_memory_t *memory, bool crowded)
{
    uint64_t source = (uint64_t)sa2a_batch_source(memory->batch);
    memory->order = source << SA2A_ORDER_SOURCE_SHIFT | store->n_added++;
    sa2a_shuffle_counters_t more = {.chunks_received = memory->n_chunks};
    for (size_t i = 0; i < memory->n_chunks; i++)
        more.bytes_received += memory->chunks[i].len;

    sa2a_status_t status = SA2A_OK;
    if (memory->kind == SA2A_MEMORY_DEVICE &&
        memory->size > store->cuda_budget - store->on_device.charge) {
        uint64_t pinned = store->on_host.pinned + store->in_run.pinned + memory->size;
        status = sa2a_piece_memory_to_host(memory, store->comm, pinned <= store->pinned_budget);
        more.bytes_to_host = more.bytes_received;
    }
    batches_t *tier = memory->kind == SA2A_MEMORY_DEVICE ? &store->on_device : &store->on_host;
    if (status == SA2A_OK && !add_batch(tier, memory))
        status = FAIL_NO_MEMORY("a batch");
    if (status != SA2A_OK) {
        sa2a_piece_memory_unref(memory);
        return status;
    }

    tier->charge += memory->size;
    tier->pinned += memory->pinned != NULL ? memory->size : 0;
    if (tier == &store->on_host)
        charge_loan(store, memory, crowded);
    count(store, &more);
    if (store->file == NULL && host_bytes(store) > store->host_budget)
        return FAIL_PEER(SA2A_ERR_LIMIT, sa2a_comm_rank(store->comm),
                         "a shuffle has passed its host_budget of %" PRIu64
                         " bytes, and has no spill_dir",
                         store->host_budget);
    return SA2A_OK;
}

static sa2a_status_t begin_run(sa2a_store_t *store)
{
    store->in_run = store->on_host;
    store->on_host = (batches_t){NULL};
    store->must_return_loans = false;
    store->run_word = 0;
    make_room_to_read(store, store->in_run.borrowed);
    sort_batches(&store->in_run);
    for (size_t i = store->in_run.count; i-- > 0;) {
        sa2a_piece_memory_t *memory = store->in_run.items[i];
        store->borrowed_from[sa2a_order_source(memory->order)] = 0;
        prepend_chunks(store, memory);
    }
    return sa2a_spill_file_begin_run(store->file);
}

/* Appends chunks until that has made a write, or else ends the run. */
static sa2a_status_t continue_run(sa2a_store_t *store)
{
    const sa2a_spill_usage_t *usage = sa2a_spill_file_usage(store->file);
    for (uint64_t writes = usage->writes; store->run_word <= store->n_partitions / 64;) {
        uint64_t *word = &store->occupied[store->run_word];
        if (*word == 0) {
            store->run_word++;
            continue;
        }
        size_t partition = store->run_word * 64 + (size_t)__builtin_ctzll(*word);
        sa2a_held_chunk_t *chunk = store->partitions[partition];
        if ((store->partitions[partition] = chunk->next) == NULL)
            *word &= *word - 1;
        sa2a_status_t status = sa2a_spill_file_append(store->file, chunk);
        if (status != SA2A_OK || usage->writes != writes)
            return status;
    }
    sa2a_status_t status = sa2a_spill_file_end_run(store->file);
    if (status == SA2A_OK)
        release_batches(&store->in_run);
    return status;
}

sa2a_status_t sa2a_store_spill(sa2a_store_t *store)
{
    if (store->in_run.count == 0 && !needs_run(store))
        return SA2A_OK;
    sa2a_status_t status = store->in_run.count == 0 ? begin_run(store) : SA2A_OK;
    if (status != SA2A_OK || (status = continue_run(store)) != SA2A_OK)
        return status;
    if (store->writes_behind)
        sa2a_flusher_advance(&store->flusher, sa2a_spill_file_descriptor(store->file),
                             sa2a_spill_file_usage(store->file)->bytes);
    count(store, &(sa2a_shuffle_counters_t){0});
    return SA2A_AGAIN;
}

void sa2a_store_seal(sa2a_store_t *store)
{
    assert(store->in_run.count == 0);
    sa2a_flusher_stop(&store->flusher);
    make_room_to_read(store, store->on_host.borrowed);
    batches_t *host = &store->on_host, *device = &store->on_device;
    sort_batches(host);
    sort_batches(device);
    while (host->count + device->count > 0) {
        bool from_host = device->count == 0 ||
                         (host->count > 0 && by_order(&host->items[host->count - 1],
                                                      &device->items[device->count - 1]) > 0);
        sa2a_piece_memory_t *memory =
            from_host ? host->items[--host->count] : device->items[--device->count];
        atomic_store_explicit(&memory->refs, memory->n_chunks, memory_order_relaxed);
        prepend_chunks(store, memory);
    }
    release_batches(host);
    release_batches(device);
}

/* ---- Reading ---- */

static sa2a_status_t fail_dropped(uint32_t partition)
{
    return FAIL(SA2A_ERR_STATE, "partition %" PRIu32 " has been dropped", partition);
}

/* The chunks of a partition lie in different batches, so each would start with a miss. */
static void prefetch_head(const sa2a_held_chunk_t *chunk)
{
    enum { HEAD_BYTES = 320 };
    if (chunk == NULL || chunk->memory->kind == SA2A_MEMORY_DEVICE)
        return;
    for (size_t at = 0; at < smaller(chunk->len, HEAD_BYTES); at += 64)
        __builtin_prefetch(chunk->data + at);
}

sa2a_status_t sa2a_store_open(sa2a_store_t *store, uint32_t partition, sa2a_partition_t **reader_p)
{
    sa2a_partition_t *reader = malloc(sizeof(*reader));
    if (reader == NULL)
        return FAIL_NO_MEMORY("a partition");
    atomic_fetch_add_explicit(&store->refs, 1, memory_order_relaxed);
    pthread_mutex_lock(&store->lock);
    *reader = (sa2a_partition_t){store, store->partitions[partition]};
    for (sa2a_held_chunk_t *c = reader->next; c != NULL && c != &dropped; c = c->next)
        sa2a_piece_memory_ref(c->memory);
    pthread_mutex_unlock(&store->lock);

    sa2a_status_t status = reader->next == &dropped ? fail_dropped(partition) : SA2A_OK;
    if (status == SA2A_OK)
        prefetch_head(reader->next);
    if (status == SA2A_OK && store->file != NULL)
        status = sa2a_merge_open(&reader->spilled, store->file, partition);
    if (status == SA2A_OK)
        *reader_p = reader;
    else
        sa2a_partition_close(reader);
    return status;
}

sa2a_status_t sa2a_store_drop(sa2a_store_t *store, uint32_t partition)
{
    pthread_mutex_lock(&store->lock);
    sa2a_held_chunk_t *first = store->partitions[partition];
    store->partitions[partition] = &dropped;
    pthread_mutex_unlock(&store->lock);
    release_chunks(first);
    return first == &dropped ? fail_dropped(partition) : SA2A_OK;
}

sa2a_status_t sa2a_partition_next(sa2a_partition_t *reader, sa2a_piece_t *piece)
{
    if (reader == NULL || piece == NULL)
        return FAIL_NULL("the reader and the output");
    const sa2a_held_chunk_t *chunk = reader->next;
    if (sa2a_merge_order(&reader->spilled) < (chunk != NULL ? chunk->memory->order : UINT64_MAX))
        return sa2a_merge_next(&reader->spilled, piece);
    if (chunk == NULL)
        return SA2A_END;

    sa2a_piece_memory_t *memory = chunk->memory;
    *piece = (sa2a_piece_t){
        {chunk->meta, chunk->meta_len, chunk->data, chunk->len, memory->kind, memory->device},
        sa2a_order_source(memory->order),
        memory};
    reader->next = chunk->next;
    prefetch_head(reader->next);
    return SA2A_OK;
}

void sa2a_partition_close(sa2a_partition_t *reader)
{
    if (reader == NULL)
        return;
    release_chunks(reader->next);
    sa2a_merge_close(&reader->spilled);
    unref(reader->store);
    free(reader);
}
