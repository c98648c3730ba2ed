#include "shuffle/internal.h"

#include <signal.h>
#include <time.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

/* What a batch costs besides its bytes: the library's records, and the rounding of its blocks. */
#define BATCH_OVERHEAD KIB

/* No struct will grow this large, so a larger size must be garbage. */
#define LARGEST_STRUCT (4 * KIB)

static sa2a_status_t repeat_error(const sa2a_error_t *error)
{
    return FAIL_PEER(error->status, error->peer, "%s", error->text);
}

/* ---- Receiving ---- */

static sa2a_status_t fail_malformed(const sa2a_shuffle_t *shuffle, int source)
{
    return FAIL_PEER(SA2A_ERR_PROTOCOL, source,
                     "rank %d sent a malformed index in shuffle %" PRIu64, source,
                     shuffle->params.op_id);
}

static sa2a_status_t check_greeting(const sa2a_shuffle_t *shuffle, int source, const uint8_t *meta,
                                    size_t meta_len)
{
    sa2a_greeting_t theirs, ours = shuffle->greeting;
    if (meta_len != sizeof(theirs))
        return fail_malformed(shuffle, source);
    memcpy(&theirs, meta, sizeof(theirs));
    const char *difference = theirs.n_partitions != ours.n_partitions ? "the number of partitions"
                             : theirs.alignment != ours.alignment     ? "the alignment"
                             : theirs.owners_hash != ours.owners_hash ? "the group or the owners"
                                                                      : NULL;
    if (difference == NULL)
        return SA2A_OK;
    return FAIL_PEER(SA2A_ERR_MISMATCH, source,
                     "ranks %d and %d disagree on %s of shuffle %" PRIu64, source,
                     sa2a_comm_rank(shuffle->comm), difference, shuffle->params.op_id);
}

static int line_len(const char *line)
{
    enum { LONGEST_QUOTE = 80 };
    return (int)smaller(strcspn(line, "\n"), LONGEST_QUOTE);
}

static sa2a_status_t check_declaration(sa2a_shuffle_t *shuffle, int source, const uint8_t *meta,
                                       size_t meta_len)
{
    char *text = strndup((const char *)meta, meta_len), *first = shuffle->declaration;
    if (text == NULL)
        return FAIL_NO_MEMORY("a declaration");
    if (first == NULL) {
        shuffle->declaration = text;
        shuffle->declarer = source;
        return SA2A_OK;
    }
    size_t line = 0, at = 0;
    for (; text[at] == first[at] && text[at] != '\0'; at++)
        line = text[at] == '\n' ? at + 1 : line;
    sa2a_status_t status = SA2A_OK;
    if (text[at] != first[at])
        status = FAIL_PEER(SA2A_ERR_MISMATCH, source,
                           "rank %d has \"%.*s\" where rank %d has \"%.*s\", in shuffle %" PRIu64,
                           source, line_len(text + line), text + line, shuffle->declarer,
                           line_len(first + line), first + line, shuffle->params.op_id);
    free(text);
    return status;
}

static sa2a_status_t hold_chunk(sa2a_piece_memory_t *memory, sa2a_held_chunk_t chunk)
{
    sa2a_held_chunk_t *chunks = grow_array(memory->chunks, memory->n_chunks, sizeof(chunk));
    if (chunks == NULL)
        return FAIL_NO_MEMORY("the index of a batch");
    memory->chunks = chunks;
    chunks[memory->n_chunks++] = chunk;
    memory->size += sizeof(chunk);
    return SA2A_OK;
}

/* Adds the chunks of a bundle to `memory`. The sender can still write the index, so each entry is
 * copied out once and then checked. */
static sa2a_status_t unbundle(sa2a_shuffle_t *shuffle, const sa2a_chunk_t *bundle,
                              sa2a_piece_memory_t *memory, bool *crowded_p)
{
    int source = sa2a_batch_source(memory->batch);
    const uint8_t *index = bundle->meta, *payloads = bundle->data;
    memory->kind = bundle->memory;
    memory->device = bundle->device;
    memory->size += align_up(8 + bundle->meta_len + bundle->len, shuffle->params.alignment);

    sa2a_status_t status = SA2A_OK;
    for (size_t at = 0, offset = 0; at < bundle->meta_len && status == SA2A_OK;) {
        sa2a_index_entry_t entry;
        if (bundle->meta_len - at < sizeof(entry))
            return fail_malformed(shuffle, source);
        memcpy(&entry, index + at, sizeof(entry));
        at += sizeof(entry);
        offset = align_up(offset, shuffle->params.alignment);
        if (entry.meta_len > smaller(bundle->meta_len - at, SA2A_SHUFFLE_MAX_META_LEN) ||
            offset > bundle->len || entry.len > bundle->len - offset)
            return fail_malformed(shuffle, source);

        if (entry.is_greeting)
            status = check_greeting(shuffle, source, index + at, entry.meta_len);
        else if (entry.is_declaration)
            status = check_declaration(shuffle, source, index + at, entry.meta_len);
        else if (sa2a_shuffle_owner(shuffle, entry.partition) != shuffle->members[shuffle->index])
            status = fail_malformed(shuffle, source);
        else
            status =
                hold_chunk(memory, (sa2a_held_chunk_t){NULL, memory, index + at, payloads + offset,
                                                       entry.len, entry.meta_len, entry.partition});
        *crowded_p |= entry.crowded;
        at += align_up(entry.meta_len, 8);
        offset += entry.len;
    }
    return status;
}

/* Moves one batch from the exchange to the store. */
static sa2a_status_t receive(sa2a_shuffle_t *shuffle, int timeout_ms)
{
    sa2a_batch_t *batch;
    sa2a_status_t status = sa2a_extract(shuffle->ex, SA2A_ANY_SOURCE, timeout_ms, &batch);
    if (status != SA2A_OK)
        return status;
    sa2a_piece_memory_t *memory = sa2a_piece_memory_create(0);
    if (memory == NULL) {
        sa2a_batch_release(batch);
        return FAIL_NO_MEMORY("a batch");
    }
    memory->batch = batch;
    memory->size = BATCH_OVERHEAD;

    bool crowded = false;
    sa2a_chunk_t bundle;
    while (status == SA2A_OK && (status = sa2a_batch_next(batch, &bundle)) == SA2A_OK)
        status = unbundle(shuffle, &bundle, memory, &crowded);
    if (status < 0 || memory->n_chunks == 0) {
        sa2a_piece_memory_unref(memory);
        return status < 0 ? status : SA2A_OK;
    }
    memory->chunks = fit_array(memory->chunks, memory->n_chunks, sizeof(*memory->chunks));
    return sa2a_store_add(shuffle->store, memory, crowded);
}

/* Between two writes to the file, takes in what has arrived. Leaving the rest in the exchange is
 * what holds the senders back. */
static sa2a_status_t receive_while_spilling(sa2a_shuffle_t *shuffle)
{
    sa2a_status_t status =
        sa2a_exchange_status(shuffle->ex, NULL) < 0 ? sa2a_last_error()->status : SA2A_OK;
    while (status == SA2A_OK && sa2a_store_has_room(shuffle->store))
        status = receive(shuffle, 0);
    return status < 0 ? status : SA2A_OK;
}

static sa2a_status_t drain(sa2a_shuffle_t *shuffle)
{
    sa2a_status_t status;
    do {
        status = sa2a_store_spill(shuffle->store);
        if (status == SA2A_AGAIN)
            status = receive_while_spilling(shuffle);
        else if (status == SA2A_OK)
            status = receive(shuffle, SA2A_FOREVER);
    } while (status == SA2A_OK);
    return status == SA2A_END ? sa2a_wait(shuffle->ex, SA2A_FOREVER) : status;
}

static void *run_thread(void *arg)
{
    sa2a_shuffle_t *shuffle = arg;
    sa2a_skip_idle();
    sa2a_status_t status = drain(shuffle);
    if (status == SA2A_OK) {
        sa2a_store_seal(shuffle->store);
    } else {
        pthread_mutex_lock(&shuffle->lock);
        shuffle->error = *sa2a_last_error();
        pthread_mutex_unlock(&shuffle->lock);
        sa2a_exchange_cancel(shuffle->ex, shuffle->error.text);
        sa2a_store_clear(shuffle->store);
        repeat_error(&shuffle->error);
    }

    pthread_mutex_lock(&shuffle->lock);
    shuffle->has_ended = true;
    pthread_cond_broadcast(&shuffle->ended);
    pthread_mutex_unlock(&shuffle->lock);
    if (shuffle->params.done != NULL)
        shuffle->params.done(shuffle, status, shuffle->params.user);
    return NULL;
}

/* ---- Creating ---- */

static sa2a_status_t check_struct_size(size_t size, const char *name)
{
    if (size < sizeof(size_t) || size > LARGEST_STRUCT || size % sizeof(size_t) != 0)
        return FAIL(SA2A_ERR_INVALID, "struct_size is %zu; set it to sizeof(%s)", size, name);
    return SA2A_OK;
}

/* The exchange checks the flags and the group's ranks. */
static sa2a_status_t read_params(const sa2a_shuffle_params_t *given, sa2a_shuffle_params_t *params)
{
    sa2a_status_t status = check_struct_size(given->struct_size, "sa2a_shuffle_params_t");
    if (status != SA2A_OK)
        return status;
    *params = (sa2a_shuffle_params_t){0};
    memcpy(params, given, smaller(given->struct_size, sizeof(*params)));
    bool is_later = (unsigned)params->ownership > SA2A_OWNERS_TABLE;
    for (size_t i = sizeof(*params); i < given->struct_size; i++)
        is_later |= ((const uint8_t *)given)[i] != 0;
    if (is_later)
        return FAIL(SA2A_ERR_UNSUPPORTED,
                    "sa2a_shuffle_params_t has a field or an ownership that sa2a %s does not know",
                    sa2a_version());

    if (params->n_partitions == 0 || params->n_partitions > SA2A_MAX_PARTITIONS)
        return FAIL(SA2A_ERR_INVALID, "a shuffle has from 1 to %d partitions, not %" PRIu32,
                    SA2A_MAX_PARTITIONS, params->n_partitions);
    if ((params->ownership == SA2A_OWNERS_TABLE) != (params->owners != NULL))
        return FAIL(SA2A_ERR_INVALID, "`owners` is given with SA2A_OWNERS_TABLE, and only then");
    if (params->flags & (SA2A_STREAMING | SA2A_DISCOVER | SA2A_UNREPORTED))
        return FAIL(SA2A_ERR_INVALID, "0x%x has flags that are not for a shuffle", params->flags);
    if (params->spill_dir != NULL && params->spill_dir[0] == '\0')
        return FAIL(SA2A_ERR_INVALID, "spill_dir is empty; give a directory, or NULL");
    uint32_t alignment = params->alignment = params->alignment != 0 ? params->alignment : 64;
    if (alignment < 8 || alignment > SA2A_MAX_ALIGNMENT || (alignment & (alignment - 1)) != 0)
        return FAIL(SA2A_ERR_INVALID, "the alignment is %u, not a power of two from 8 to %d",
                    alignment, SA2A_MAX_ALIGNMENT);
    return SA2A_OK;
}

static int index_of(const sa2a_shuffle_t *shuffle, int rank)
{
    if (shuffle->params.group != NULL)
        return sa2a_group_index(shuffle->params.group, rank);
    return rank >= 0 && rank < sa2a_comm_size(shuffle->comm) ? rank : -1;
}

static sa2a_status_t list_members(sa2a_shuffle_t *shuffle)
{
    const sa2a_group_t *group = shuffle->params.group;
    int rank = sa2a_comm_rank(shuffle->comm);
    int n_members = group != NULL ? sa2a_group_size(group) : sa2a_comm_size(shuffle->comm);
    if (n_members == 0)
        return FAIL(SA2A_ERR_INVALID, "a shuffle's group is empty");
    shuffle->index = index_of(shuffle, rank);
    if (shuffle->index < 0 && (shuffle->params.flags & SA2A_LATE_SOURCES) == 0)
        return FAIL(SA2A_ERR_INVALID,
                    "rank %d is not in the shuffle's group, so it needs SA2A_LATE_SOURCES", rank);
    shuffle->n_members = (uint32_t)n_members;
    if ((shuffle->members = malloc(shuffle->n_members * sizeof(int))) == NULL)
        return FAIL_NO_MEMORY("a shuffle");
    for (int i = 0; i < n_members; i++)
        shuffle->members[i] = group != NULL ? sa2a_group_rank(group, i) : i;
    return SA2A_OK;
}

static sa2a_status_t list_owners(sa2a_shuffle_t *shuffle)
{
    const sa2a_shuffle_params_t *params = &shuffle->params;
    if ((shuffle->owners = malloc(params->n_partitions * sizeof(uint32_t))) == NULL)
        return FAIL_NO_MEMORY("a shuffle");
    for (uint32_t i = 0; i < params->n_partitions; i++) {
        int index = index_of(shuffle, params->owners[i]);
        if (index < 0)
            return FAIL(SA2A_ERR_INVALID,
                        "rank %d owns partition %" PRIu32 ", but is not in the shuffle's group",
                        params->owners[i], i);
        shuffle->owners[i] = (uint32_t)index;
    }
    return SA2A_OK;
}

static sa2a_status_t create_exchange(sa2a_shuffle_t *shuffle)
{
    bool is_member = shuffle->index >= 0;
    uint32_t flags =
        (shuffle->params.flags & ~(uint32_t)SA2A_WRITE_BEHIND) | SA2A_STREAMING | SA2A_UNREPORTED;
    sa2a_exchange_params_t params = {.struct_size = sizeof(params),
                                     .op_id = shuffle->params.op_id,
                                     .dsts = shuffle->members,
                                     .n_dsts = shuffle->n_members,
                                     .srcs = shuffle->members,
                                     .n_srcs = is_member ? shuffle->n_members : 0,
                                     .flags =
                                         is_member ? flags : flags & ~(uint32_t)SA2A_LATE_SOURCES,
                                     .alignment = shuffle->params.alignment};
    return sa2a_exchange_create(shuffle->comm, &params, &shuffle->ex);
}

/* Tells each member the params that all must agree on. An empty edge always has room. */
static sa2a_status_t greet(sa2a_shuffle_t *shuffle)
{
    const sa2a_shuffle_params_t *params = &shuffle->params;
    uint64_t hash = XXH3_64bits_withSeed(shuffle->members, shuffle->n_members * sizeof(int),
                                         (uint64_t)params->ownership);
    if (shuffle->owners != NULL)
        hash = XXH3_64bits_withSeed(shuffle->owners, params->n_partitions * sizeof(uint32_t), hash);
    shuffle->greeting = (sa2a_greeting_t){params->n_partitions, params->alignment, hash};
    struct {
        sa2a_index_entry_t entry;
        sa2a_greeting_t greeting;
    } index = {{.is_greeting = true, .meta_len = sizeof(sa2a_greeting_t)}, shuffle->greeting};

    sa2a_status_t status = SA2A_OK;
    for (uint32_t i = 0; i < shuffle->n_members && status == SA2A_OK; i++)
        status = sa2a_insert(shuffle->ex, shuffle->members[i], &index, sizeof(index), NULL, 0);
    if (status == SA2A_OK)
        status = sa2a_flush(shuffle->ex);

    /* An exchange that has already failed is the thread's to report, as a later failure is. */
    return status == SA2A_OK || sa2a_exchange_status(shuffle->ex, NULL) < 0 ? SA2A_OK : status;
}

/* The thread takes no signal that is meant for the host program, and a write past the limit on the
 * size of files returns an error to it. */
static sa2a_status_t start_thread(sa2a_shuffle_t *shuffle)
{
    sigset_t blocked, saved;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    pthread_sigmask(SIG_BLOCK, &blocked, &saved);
    int failure = pthread_create(&shuffle->thread, NULL, run_thread, shuffle);
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
    char text[128];
    return failure == 0 ? SA2A_OK
                        : FAIL(SA2A_ERR_SYSTEM, "cannot start the shuffle's thread: %s",
                               strerror_r(failure, text, sizeof(text)));
}

static void free_shuffle(sa2a_shuffle_t *shuffle)
{
    sa2a_exchange_destroy(shuffle->ex);
    sa2a_store_destroy(shuffle->store);
    pthread_cond_destroy(&shuffle->ended);
    free(shuffle->declaration);
    free(shuffle->members);
    free(shuffle->owners);
    free(shuffle);
}

sa2a_status_t sa2a_shuffle_create(sa2a_comm_t *comm, const sa2a_shuffle_params_t *params,
                                  sa2a_shuffle_t **shuffle_p)
{
    if (comm == NULL || params == NULL || shuffle_p == NULL)
        return FAIL_NULL("the communicator, the params and the output");
    sa2a_shuffle_t *shuffle = malloc(sizeof(*shuffle));
    if (shuffle == NULL)
        return FAIL_NO_MEMORY("a shuffle");
    *shuffle =
        (sa2a_shuffle_t){.comm = comm, .process = getpid(), .lock = PTHREAD_MUTEX_INITIALIZER};
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&shuffle->ended, &monotonic);
    pthread_condattr_destroy(&monotonic);

    /* The exchange comes before the store, so that the peers can be told of a bad disk. */
    sa2a_status_t status;
    if ((status = read_params(params, &shuffle->params)) != SA2A_OK ||
        (status = list_members(shuffle)) != SA2A_OK ||
        (shuffle->params.owners != NULL && (status = list_owners(shuffle)) != SA2A_OK) ||
        (status = create_exchange(shuffle)) != SA2A_OK ||
        (status = sa2a_store_create(comm, &shuffle->params, &shuffle->store)) != SA2A_OK ||
        (status = greet(shuffle)) != SA2A_OK || (status = start_thread(shuffle)) != SA2A_OK) {
        sa2a_error_t error = *sa2a_last_error();
        sa2a_exchange_cancel(shuffle->ex, error.text);
        free_shuffle(shuffle);
        repeat_error(&error);
        return status;
    }
    *shuffle_p = shuffle;
    return SA2A_OK;
}

/* ---- Ending ---- */

sa2a_status_t sa2a_shuffle_explain(sa2a_shuffle_t *shuffle, sa2a_status_t status)
{
    if (status != SA2A_ERR_CANCELLED)
        return status;
    pthread_mutex_lock(&shuffle->lock);
    if (shuffle->error.status != SA2A_OK)
        status = repeat_error(&shuffle->error);
    pthread_mutex_unlock(&shuffle->lock);
    return status;
}

sa2a_status_t sa2a_shuffle_name_senders(sa2a_shuffle_t *shuffle, const int *ranks, size_t n_ranks)
{
    if (shuffle == NULL)
        return FAIL_NULL("the shuffle");
    if (shuffle->index < 0)
        return SA2A_OK;
    return sa2a_shuffle_explain(shuffle, sa2a_exchange_name_sources(shuffle->ex, ranks, n_ranks));
}

sa2a_status_t sa2a_shuffle_insert_finished(sa2a_shuffle_t *shuffle)
{
    if (shuffle == NULL)
        return FAIL_NULL("the shuffle");
    return sa2a_shuffle_explain(shuffle, sa2a_insert_finished(shuffle->ex));
}

/* Returns how the shuffle has ended, or SA2A_AGAIN. */
static sa2a_status_t outcome(sa2a_shuffle_t *shuffle)
{
    pthread_mutex_lock(&shuffle->lock);
    sa2a_status_t status = shuffle->has_ended ? shuffle->error.status : SA2A_AGAIN;
    pthread_mutex_unlock(&shuffle->lock);
    return status < 0 ? repeat_error(&shuffle->error) : status;
}

sa2a_status_t sa2a_shuffle_wait(sa2a_shuffle_t *shuffle, int timeout_ms)
{
    if (shuffle == NULL)
        return FAIL_NULL("the shuffle");
    struct timespec deadline;
    clock_gettime(CLOCK_MONOTONIC, &deadline);
    long ns = deadline.tv_nsec + timeout_ms % 1000 * 1000000L;
    deadline.tv_sec += timeout_ms / 1000 + ns / 1000000000;
    deadline.tv_nsec = ns % 1000000000;

    /* Waiting for the exchange calls the user's idle function, and names the peers on a timeout.
     * What is left after that needs no peer. */
    sa2a_status_t status = outcome(shuffle);
    if (status != SA2A_AGAIN || (status = sa2a_wait(shuffle->ex, timeout_ms)) == SA2A_TIMEOUT)
        return status;
    pthread_mutex_lock(&shuffle->lock);
    for (int expired = 0; !shuffle->has_ended && expired == 0;)
        expired = timeout_ms < 0
                      ? pthread_cond_wait(&shuffle->ended, &shuffle->lock)
                      : pthread_cond_timedwait(&shuffle->ended, &shuffle->lock, &deadline);
    pthread_mutex_unlock(&shuffle->lock);
    if ((status = outcome(shuffle)) != SA2A_AGAIN)
        return status;
    return FAIL(SA2A_TIMEOUT, "shuffle %" PRIu64 " timed out; it is still storing what has arrived",
                shuffle->params.op_id);
}

void sa2a_shuffle_cancel(sa2a_shuffle_t *shuffle, const char *reason)
{
    if (shuffle != NULL)
        sa2a_exchange_cancel(shuffle->ex, reason);
}

sa2a_status_t sa2a_shuffle_describe(sa2a_shuffle_t *shuffle, char **text_p)
{
    return shuffle != NULL ? sa2a_exchange_describe(shuffle->ex, text_p) : FAIL_NULL("the shuffle");
}

void sa2a_shuffle_destroy(sa2a_shuffle_t *shuffle)
{
    /* A forked child does not have the thread. */
    if (shuffle == NULL || shuffle->process != getpid())
        return;
    sa2a_exchange_cancel(shuffle->ex, NULL);
    pthread_join(shuffle->thread, NULL);
    free_shuffle(shuffle);
}

/* ---- Partitions ---- */

uint32_t sa2a_shuffle_n_partitions(const sa2a_shuffle_t *shuffle)
{
    return shuffle != NULL ? shuffle->params.n_partitions : 0;
}

size_t sa2a_shuffle_alignment(const sa2a_shuffle_t *shuffle)
{
    return shuffle != NULL ? shuffle->params.alignment : 0;
}

int sa2a_shuffle_owner(const sa2a_shuffle_t *shuffle, uint32_t partition)
{
    if (shuffle == NULL || partition >= shuffle->params.n_partitions)
        return -1;
    return shuffle->members[sa2a_shuffle_member(shuffle, partition)];
}

sa2a_status_t sa2a_shuffle_check_partition(const sa2a_shuffle_t *shuffle, uint32_t partition)
{
    if (partition >= shuffle->params.n_partitions)
        return FAIL(SA2A_ERR_INVALID, "there is no partition %" PRIu32 " among %" PRIu32, partition,
                    shuffle->params.n_partitions);
    return SA2A_OK;
}

static sa2a_status_t check_readable(sa2a_shuffle_t *shuffle, uint32_t partition)
{
    sa2a_status_t status = sa2a_shuffle_check_partition(shuffle, partition);
    if (status != SA2A_OK)
        return status;
    if ((int)sa2a_shuffle_member(shuffle, partition) != shuffle->index)
        return FAIL(SA2A_ERR_INVALID, "partition %" PRIu32 " belongs to rank %d", partition,
                    sa2a_shuffle_owner(shuffle, partition));
    if ((status = outcome(shuffle)) == SA2A_AGAIN)
        return FAIL(SA2A_ERR_STATE, "shuffle %" PRIu64 " is not complete; wait for it first",
                    shuffle->params.op_id);
    return status;
}

sa2a_status_t sa2a_partition_open(sa2a_shuffle_t *shuffle, uint32_t partition,
                                  sa2a_partition_t **reader_p)
{
    if (shuffle == NULL || reader_p == NULL)
        return FAIL_NULL("the shuffle and the output");
    sa2a_status_t status = check_readable(shuffle, partition);
    return status == SA2A_OK ? sa2a_store_open(shuffle->store, partition, reader_p) : status;
}

sa2a_status_t sa2a_partition_drop(sa2a_shuffle_t *shuffle, uint32_t partition)
{
    if (shuffle == NULL)
        return FAIL_NULL("the shuffle");
    sa2a_status_t status = check_readable(shuffle, partition);
    return status == SA2A_OK ? sa2a_store_drop(shuffle->store, partition) : status;
}

sa2a_status_t sa2a_shuffle_counters(sa2a_shuffle_t *shuffle, sa2a_shuffle_counters_t *counters)
{
    if (shuffle == NULL || counters == NULL)
        return FAIL_NULL("the shuffle and the output");
    size_t size = counters->struct_size;
    sa2a_status_t status = check_struct_size(size, "sa2a_shuffle_counters_t");
    if (status != SA2A_OK)
        return status;
    sa2a_shuffle_counters_t now = sa2a_store_counters(shuffle->store);
    now.struct_size = size;
    memset(counters, 0, size);
    memcpy(counters, &now, smaller(size, sizeof(now)));
    return SA2A_OK;
}
