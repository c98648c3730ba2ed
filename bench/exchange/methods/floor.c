/* floor: no copy and no message. The writer packs an edge into its part of a shared window and
 * raises a flag; the reader reads it there. What remains is the cost of the work itself.
 *
 * A rank's part starts with a directory, by destination, of where that edge's channel is. */
#include "exchange/method.h"
#include "exchange/packed.h"

#include <mpi.h>
#include <sched.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>

enum {
    LINE = 128, /* CPUs fetch cache lines in pairs */
    SMALL_EDGE_BYTES = 64 << 10,
    SPINS_A_YIELD = 1024,
};

/* The flag shares a cache line with the first bytes, so a tiny message costs one miss. */
typedef struct slot {
    _Atomic uint64_t n_written; /* rounds */
    uint64_t len;
    char message[];
} slot_t;

typedef struct channel {
    alignas(LINE) _Atomic uint64_t n_read; /* rounds; the only field that the reader writes */
    alignas(LINE) uint64_t n_slots;        /* 1 or 2 */
    uint64_t slot_bytes;
    alignas(LINE) char slots[];
} channel_t;

typedef struct state {
    MPI_Win window;
    channel_t **out; /* both in the order of the workload's edges */
    channel_t **in;
} state_t;

static const char *obstacle(const setting_t *setting)
{
    return setting->machine->n_hosts > 1 ? "it needs all ranks on one host" : NULL;
}

static size_t whole_lines(size_t bytes)
{
    return (bytes + LINE - 1) / LINE * LINE;
}

/* A second slot spares a small edge the wait for its reader. A large one has no use for that, and
 * would take twice the cache. */
static uint64_t count_slots(const edge_t *edge)
{
    return edge->packed_bytes <= SMALL_EDGE_BYTES ? 2 : 1;
}

static size_t slot_bytes(const edge_t *edge)
{
    return whole_lines(sizeof(slot_t) + edge->packed_bytes);
}

static size_t channel_bytes(const edge_t *edge)
{
    return sizeof(channel_t) + count_slots(edge) * slot_bytes(edge);
}

static slot_t *channel_slot(channel_t *channel, uint64_t round)
{
    return (slot_t *)(channel->slots + (round & (channel->n_slots - 1)) * channel->slot_bytes);
}

static void channel_init(channel_t *channel, const edge_t *edge)
{
    atomic_init(&channel->n_read, 0);
    channel->n_slots = count_slots(edge);
    channel->slot_bytes = slot_bytes(edge);
    for (uint64_t i = 0; i < channel->n_slots; i++)
        atomic_init(&channel_slot(channel, i)->n_written, 0);
}

/* MPI promises no alignment, but a part's offset in its page is the same in every process. */
static char *part_of(MPI_Win window, int rank)
{
    MPI_Aint size;
    int unit;
    char *base;

    MPI_Win_shared_query(window, rank, &size, &unit, &base);
    return base + (whole_lines((uintptr_t)base) - (uintptr_t)base);
}

static void create_channels(state_t *state, const workload_t *work)
{
    size_t offset = whole_lines((size_t)work->n_ranks * sizeof(size_t));
    size_t bytes = LINE + offset;
    MPI_Info info;
    void *base;

    for (size_t i = 0; i < work->out.count; i++)
        bytes += channel_bytes(&work->out.edges[i]);
    MPI_Info_create(&info);
    MPI_Info_set(info, "alloc_shared_noncontig", "true"); /* each part near its writer */
    MPI_Win_allocate_shared((MPI_Aint)bytes, 1, info, MPI_COMM_WORLD, &base, &state->window);
    MPI_Info_free(&info);

    char *part = part_of(state->window, job_rank());
    size_t *directory = (size_t *)part;
    for (size_t i = 0; i < work->out.count; i++) {
        const edge_t *edge = &work->out.edges[i];

        directory[edge->peer] = offset;
        state->out[i] = (channel_t *)(part + offset);
        channel_init(state->out[i], edge);
        offset += channel_bytes(edge);
    }
}

static void *open_floor(const setting_t *setting)
{
    const workload_t *work = setting->work;
    state_t *state = job_calloc(1, sizeof(*state));

    state->out = job_calloc(work->out.count, sizeof(channel_t *));
    state->in = job_calloc(work->in.count, sizeof(channel_t *));
    create_channels(state, work);
    MPI_Win_fence(0, state->window); /* publishes the directories */

    for (size_t i = 0; i < work->in.count; i++) {
        char *part = part_of(state->window, work->in.peers[i]);
        const size_t *directory = (const size_t *)part;

        state->in[i] = (channel_t *)(part + directory[job_rank()]);
    }
    return state;
}

/* The acquire orders what the other end did to a slot before what this end does to it next. The
 * yield matters only where ranks share a CPU. */
static void await(const _Atomic uint64_t *counter, uint64_t least)
{
    for (unsigned spins = 1; atomic_load_explicit(counter, memory_order_acquire) < least; spins++) {
        if (spins % SPINS_A_YIELD == 0)
            sched_yield();
    }
}

static void run(void *opaque, round_t *round)
{
    const state_t *state = opaque;
    const workload_t *work = round->work;
    uint64_t n_rounds = round->number + 1;

    for (size_t i = 0; i < work->out.count; i++) {
        channel_t *channel = state->out[i];
        slot_t *slot = channel_slot(channel, round->number);

        if (n_rounds > channel->n_slots)
            await(&channel->n_read, n_rounds - channel->n_slots);
        packed_write(round, &work->out.edges[i], slot->message);
        slot->len = work->out.edges[i].packed_bytes;
        /* Releases the message to the reader. */
        atomic_store_explicit(&slot->n_written, n_rounds, memory_order_release);
    }
    for (size_t i = 0; i < work->in.count; i++) {
        channel_t *channel = state->in[i];
        slot_t *slot = channel_slot(channel, round->number);

        await(&slot->n_written, n_rounds);
        packed_read(round, work->in.peers[i], slot->message, slot->len);
        /* Releases the slot, now read, to the writer. */
        atomic_store_explicit(&channel->n_read, n_rounds, memory_order_release);
    }
}

static void close_floor(void *opaque)
{
    state_t *state = opaque;

    MPI_Win_free(&state->window);
    free(state->out);
    free(state->in);
    free(state);
}

const method_ops_t floor_ops = {
    .obstacle = obstacle, .open = open_floor, .run = run, .close = close_floor};
