/* A team's call is one streaming exchange, in which the member at index i sends to i + 2^s and
 * hears from i - 2^s, for each 2^s below the team's size. It sends a message only once it has taken
 * the one before. Failures, deaths and the memory limit are therefore the exchange's business.
 *
 * A barrier's messages are empty. An allgather's double the blocks that a member has (Bruck's
 * algorithm). A short allreduce is an allgather, after which each member combines the blocks in
 * order. A long one is cut into a block for each member: the allgather's steps in reverse leave
 * each with one block of the result, and then they run forwards.
 *
 * Every message describes its call, and is checked when it arrives. A member's last message depends
 * on all the others' first, so none succeeds unless all agree. */
#include "api/handles.h"
#include "team/reduce.h"

/* An allreduce is short if all its members' values together have at most this size. */
#define SHORT_ALLREDUCE (16 * SA2A_KIB)

enum { MAX_MESSAGES = 2 * SA2A_MAX_STEPS };

typedef enum kind { BARRIER, ALLGATHER, ALLREDUCE } kind_t;

static const char *const kind_names[] = {"a barrier", "an allgather", "an allreduce"};

/* The metadata of a message. */
typedef struct call {
    uint8_t kind, type, reduction;
    uint8_t message; /* its number in the call */
    uint32_t group_hash;
    uint64_t count;
} call_t;

struct sa2a_team {
    sa2a_comm_t *comm;
    sa2a_group_t *group;
    uint64_t op_id;
    size_t index, size;
    unsigned n_steps;
    int dsts[SA2A_MAX_STEPS], srcs[SA2A_MAX_STEPS];

    sa2a_exchange_t *ex; /* NULL unless a call is in progress, which the rest describes */
    call_t call;
    sa2a_reducer_t reducer;
    unsigned n_messages, n_sent, n_taken;
    bool scatters;          /* it is a long allreduce */
    uint8_t *own;           /* those values, or else this member's block */
    sa2a_segment_t *blocks; /* unless it scatters: at p, the bytes of the member at index - p */
    sa2a_batch_t *batches[MAX_MESSAGES];
    sa2a_segment_t payloads[MAX_MESSAGES];
};

/* ---- The schedule ---- */

static unsigned step_of(const sa2a_team_t *team, unsigned message)
{
    if (!team->scatters)
        return message;
    return message < team->n_steps ? team->n_steps - 1 - message : message - team->n_steps;
}

static size_t blocks_in_step(const sa2a_team_t *team, unsigned step)
{
    return sa2a_min((size_t)1 << step, team->size - ((size_t)1 << step));
}

static bool is_scattering(const sa2a_team_t *team, unsigned message)
{
    return team->scatters && message < team->n_steps;
}

/* ---- Gathering. On the wire a block is its length (8), its bytes, and padding to 8. ---- */

static size_t padded(size_t len)
{
    return sa2a_align_up(len, sizeof(uint64_t));
}

/* Lists the blocks to send, which are this member's and those of its earlier messages. */
static size_t list_blocks(const sa2a_team_t *team, unsigned step, sa2a_segment_t *segments)
{
    size_t n = 0, n_blocks = blocks_in_step(team, step);
    segments[n++] = (sa2a_segment_t){team->own, sizeof(uint64_t) + padded(team->blocks[0].len)};
    for (unsigned earlier = 0; (size_t)1 << earlier < n_blocks; earlier++) {
        const sa2a_segment_t *last = &team->blocks[sa2a_min((size_t)2 << earlier, n_blocks) - 1];
        const char *start = team->payloads[earlier].data;
        segments[n++] =
            (sa2a_segment_t){start, (size_t)((const char *)last->data - start) + padded(last->len)};
    }
    return n;
}

/* Finds the blocks in a message. Returns false if it is malformed. */
static bool take_blocks(sa2a_team_t *team, unsigned step)
{
    const char *next = team->payloads[step].data;
    size_t left = team->payloads[step].len;
    for (size_t i = 0; i < blocks_in_step(team, step); i++) {
        if (left == 0 || left % sizeof(uint64_t) != 0)
            return false;
        uint64_t len = *(const volatile uint64_t *)next; /* the sender could still change it */
        if (len > left - sizeof(len) ||
            (team->call.kind == ALLREDUCE && len != team->blocks[0].len))
            return false;
        team->blocks[((size_t)1 << step) + i] = (sa2a_segment_t){next + sizeof(len), len};
        next += sizeof(len) + padded(len);
        left -= sizeof(len) + padded(len);
    }
    return left == 0;
}

static const sa2a_segment_t *block_of(const sa2a_team_t *team, size_t index)
{
    return &team->blocks[(team->index + team->size - index) % team->size];
}

/* ---- A long allreduce ---- */

/* Returns the offset of a block's first value. Blocks differ in length by one value at most. */
static size_t block_start(const sa2a_team_t *team, size_t block)
{
    size_t count = team->call.count;
    return (block * (count / team->size) + sa2a_min(block, count % team->size)) *
           team->reducer.value_size;
}

/* Gives the values that the member at `sender` puts in a message. They are two ranges, since the
 * blocks can wrap around. */
static void list_values(const sa2a_team_t *team, unsigned message, size_t sender,
                        sa2a_segment_t ranges[2])
{
    unsigned step = step_of(team, message);
    size_t n_blocks = blocks_in_step(team, step);
    size_t first = is_scattering(team, message) ? sender + ((size_t)1 << step)
                                                : sender + team->size + 1 - n_blocks;
    first %= team->size;
    size_t end = sa2a_min(first + n_blocks, team->size);
    ranges[0] = (sa2a_segment_t){team->own + block_start(team, first),
                                 block_start(team, end) - block_start(team, first)};
    ranges[1] = (sa2a_segment_t){team->own, block_start(team, first + n_blocks - end)};
}

/* Combines or copies a message's values into this member's. Returns false if it is malformed. */
static bool take_values(sa2a_team_t *team, unsigned message)
{
    sa2a_segment_t ranges[2];
    list_values(team, message, team->index + team->size - ((size_t)1 << step_of(team, message)),
                ranges);
    if (team->payloads[message].len != ranges[0].len + ranges[1].len)
        return false;
    const char *from = team->payloads[message].data;
    for (size_t i = 0; i < SA2A_COUNT_OF(ranges); from += ranges[i++].len) {
        void *into = sa2a_unconst(ranges[i].data);
        if (is_scattering(team, message))
            team->reducer.combine(into, from, ranges[i].len / team->reducer.value_size);
        else
            memcpy(into, from, ranges[i].len);
    }
    sa2a_batch_release(team->batches[message]);
    team->batches[message] = NULL;
    return true;
}

/* ---- Messages ---- */

/* Fails the call here and at the members that wait for this one. */
static SA2A_COLD sa2a_status_t disagree(sa2a_team_t *team, int peer, const char *what)
{
    sa2a_error_t error;
    sa2a_error_set(
        &error, SA2A_ERR_MISMATCH, peer, "rank %d is in %s on op id %" PRIu64 ", but rank %d %s",
        sa2a_comm_rank(team->comm), kind_names[team->call.kind], team->op_id, peer, what);
    sa2a_engine_enter(team->comm->engine);
    sa2a_exchange_apply(team->ex, (sa2a_verdict_t){&error});
    sa2a_engine_leave(team->comm->engine);
    return sa2a_error_repeat(&error);
}

/* Returns NULL, or how a peer's call differs from this one. */
static const char *compare(const call_t *own, const call_t *other)
{
    if (other->kind != own->kind)
        return "made another call";
    if (other->group_hash != own->group_hash)
        return "gave another group";
    if (other->count != own->count || other->type != own->type ||
        other->reduction != own->reduction)
        return "gave another count, type or reduction";
    return NULL;
}

static sa2a_status_t send_next(sa2a_team_t *team)
{
    call_t call = team->call;
    call.message = (uint8_t)team->n_sent;
    unsigned step = step_of(team, call.message);
    sa2a_segment_t segments[SA2A_MAX_STEPS + 1];
    size_t n_segments = team->scatters ? 2 : 0;
    if (team->scatters)
        list_values(team, call.message, team->index, segments);
    else if (call.kind != BARRIER)
        n_segments = list_blocks(team, step, segments);
    sa2a_status_t status =
        sa2a_insert_gather(team->ex, team->dsts[step], &call, sizeof(call), segments, n_segments);
    if (status != SA2A_OK)
        return status;
    team->n_sent++;
    return is_scattering(team, call.message) ? sa2a_flush(team->ex)
                                             : sa2a_insert_finished_for(team->ex, team->dsts[step]);
}

/* Extracts a batch from any source, and keeps its message for its turn. Each message is flushed on
 * its own, so a batch has one, unless it only ends its edge. */
static sa2a_status_t receive(sa2a_team_t *team, int timeout_ms)
{
    sa2a_batch_t *batch;
    sa2a_chunk_t chunk;
    sa2a_status_t status = sa2a_extract(team->ex, SA2A_ANY_SOURCE, timeout_ms, &batch);
    if (status != SA2A_OK)
        return status;
    if ((status = sa2a_batch_next(batch, &chunk)) != SA2A_OK) {
        sa2a_error_t error = *sa2a_last_error();
        sa2a_batch_release(batch);
        return status == SA2A_END ? SA2A_OK : sa2a_error_repeat(&error);
    }

    int peer = sa2a_batch_source(batch);
    call_t call = {.kind = UINT8_MAX};
    if (chunk.meta_len == sizeof(call) && sa2a_batch_count(batch) == 1)
        memcpy(&call, chunk.meta, sizeof(call));
    const char *difference = compare(&team->call, &call);
    if (difference == NULL &&
        (call.message < team->n_taken || call.message >= team->n_messages ||
         team->batches[call.message] != NULL || team->srcs[step_of(team, call.message)] != peer))
        difference = "sent a message out of turn";
    if (difference != NULL) {
        sa2a_batch_release(batch);
        return disagree(team, peer, difference);
    }
    team->batches[call.message] = batch;
    team->payloads[call.message] = (sa2a_segment_t){chunk.data, chunk.len};
    return SA2A_OK;
}

static int awaited_rank(const sa2a_team_t *team)
{
    return (team->n_sent == team->n_taken ? team->dsts : team->srcs)[step_of(team, team->n_taken)];
}

/* Sends, takes or waits for one message. */
static sa2a_status_t advance(sa2a_team_t *team, int timeout_ms)
{
    unsigned message = team->n_taken;
    sa2a_status_t status;
    if (team->n_sent == message) {
        if ((status = send_next(team)) != SA2A_AGAIN)
            return status;
        uint32_t events;
        status = sa2a_exchange_poll(team->ex, SA2A_READABLE | SA2A_WRITABLE, SA2A_ANY_PEER,
                                    awaited_rank(team), timeout_ms, &events);
        return status == SA2A_OK && (events & SA2A_READABLE) ? receive(team, 0) : status;
    }
    if (team->batches[message] == NULL) {
        status = receive(team, timeout_ms);
        return status == SA2A_END ? disagree(team, awaited_rank(team), "sent nothing") : status;
    }
    if (team->scatters ? !take_values(team, message)
                       : team->call.kind != BARRIER && !take_blocks(team, message))
        return disagree(team, awaited_rank(team), "sent a malformed message");
    return ++team->n_taken == team->n_messages ? sa2a_insert_finished(team->ex) : SA2A_OK;
}

/* ---- A call's life ---- */

/* Ends the call in progress, if there is one, and keeps the thread's last error for `status`. */
static sa2a_status_t end(sa2a_team_t *team, sa2a_status_t status)
{
    sa2a_error_t error;
    if (status != SA2A_OK)
        error = *sa2a_last_error();
    for (unsigned message = 0; message < team->n_messages; message++) {
        sa2a_batch_release(team->batches[message]);
        team->batches[message] = NULL;
    }
    sa2a_exchange_destroy(team->ex);
    free(team->own);
    free(team->blocks);
    team->ex = NULL;
    team->own = NULL;
    team->blocks = NULL;
    return status != SA2A_OK ? sa2a_error_repeat(&error) : SA2A_OK;
}

static bool copy_input(sa2a_team_t *team, const void *data, size_t len)
{
    uint64_t header = len;
    size_t offset = team->scatters ? 0 : sizeof(header);
    if ((team->own = malloc(offset + padded(len))) == NULL)
        return false;
    memcpy(team->own, &header, offset);
    if (len > 0)
        memcpy(team->own + offset, data, len);
    memset(team->own + offset + len, 0, padded(len) - len);
    if (!team->scatters && (team->blocks = malloc(team->size * sizeof(*team->blocks))) != NULL)
        team->blocks[0] = (sa2a_segment_t){team->own + offset, len};
    return team->scatters || team->blocks != NULL;
}

static sa2a_status_t begin(sa2a_team_t *team, const call_t *call, const void *data, size_t len)
{
    team->call = *call;
    team->scatters = call->kind == ALLREDUCE && len > SHORT_ALLREDUCE / team->size;
    team->n_messages = team->scatters ? 2 * team->n_steps : team->n_steps;
    team->n_sent = team->n_taken = 0;
    if (call->kind != BARRIER && !copy_input(team, data, len))
        return SA2A_FAIL_NO_MEMORY("a team's call");
    sa2a_exchange_params_t params = {.struct_size = sizeof(params),
                                     .op_id = team->op_id,
                                     .dsts = team->dsts,
                                     .n_dsts = team->n_steps,
                                     .srcs = team->srcs,
                                     .n_srcs = team->n_steps,
                                     .flags = SA2A_STREAMING | SA2A_INTO_HOST | SA2A_UNREPORTED};
    sa2a_status_t status = sa2a_exchange_create(team->comm, &params, &team->ex);
    return status == SA2A_OK && team->n_steps == 0 ? sa2a_insert_finished(team->ex) : status;
}

/* Begins or resumes a call. After SA2A_OK, the caller reads the result and ends the call. */
static sa2a_status_t run(sa2a_team_t *team, call_t call, const void *data, size_t len,
                         int timeout_ms)
{
    call.group_hash = sa2a_group_hash(team->group);
    if (team->ex != NULL && compare(&team->call, &call) != NULL)
        return SA2A_FAIL(SA2A_ERR_STATE,
                         "%s is in progress on op id %" PRIu64 "; repeat it, or destroy the team",
                         kind_names[team->call.kind], team->op_id);
    uint64_t start_ns = timeout_ms > 0 ? sa2a_now_ns() : 0;
    sa2a_status_t status = team->ex == NULL ? begin(team, &call, data, len) : SA2A_OK;
    while (status == SA2A_OK && team->n_taken < team->n_messages)
        status = advance(team, sa2a_time_left_ms(timeout_ms, start_ns));
    if (status == SA2A_TIMEOUT)
        return SA2A_FAIL_PEER(SA2A_TIMEOUT, awaited_rank(team),
                              "%s on op id %" PRIu64
                              " timed out, waiting for rank %d or for a rank that it waits for",
                              kind_names[call.kind], team->op_id, awaited_rank(team));

    while (status == SA2A_OK)
        status = receive(team, sa2a_time_left_ms(timeout_ms, start_ns));
    if (status == SA2A_END)
        status = sa2a_wait(team->ex, sa2a_time_left_ms(timeout_ms, start_ns));
    return status < 0 ? end(team, status) : status;
}

/* ---- The public calls ---- */

sa2a_status_t sa2a_team_create(sa2a_comm_t *comm, const sa2a_group_t *group, uint64_t op_id,
                               sa2a_team_t **team_p)
{
    if (comm == NULL || team_p == NULL)
        return SA2A_FAIL_NULL("the communicator and the output");
    sa2a_status_t status = sa2a_group_check(&group, sa2a_comm_rank(comm), sa2a_comm_size(comm));
    if (status != SA2A_OK)
        return status;
    sa2a_team_t *team = malloc(sizeof(*team));
    if (team == NULL)
        return SA2A_FAIL_NO_MEMORY("a team");

    sa2a_circle_t circle = sa2a_circle_of(group, sa2a_comm_rank(comm), sa2a_comm_size(comm));
    *team = (sa2a_team_t){
        comm,          sa2a_group_ref(group), op_id, (size_t)circle.index, (size_t)circle.size,
        circle.n_steps};
    for (unsigned step = 0; step < circle.n_steps; step++) {
        team->dsts[step] = sa2a_circle_ahead(&circle, step);
        team->srcs[step] = sa2a_circle_behind(&circle, step);
    }
    sa2a_engine_enter(comm->engine);
    comm->refs++;
    *team_p = team;
    return sa2a_leave(comm->engine, SA2A_OK);
}

void sa2a_team_destroy(sa2a_team_t *team)
{
    if (team == NULL || sa2a_engine_is_inherited(team->comm->engine))
        return;
    end(team, SA2A_OK);
    sa2a_engine_t *engine = team->comm->engine;
    sa2a_engine_enter(engine);
    sa2a_comm_unref(team->comm);
    sa2a_engine_leave(engine);
    sa2a_group_destroy(team->group);
    free(team);
}

sa2a_status_t sa2a_barrier(sa2a_team_t *team, int timeout_ms)
{
    if (team == NULL)
        return SA2A_FAIL_NULL("the team");
    sa2a_status_t status = run(team, (call_t){BARRIER}, NULL, 0, timeout_ms);
    return status == SA2A_OK ? end(team, SA2A_OK) : status;
}

sa2a_status_t sa2a_allgather(sa2a_team_t *team, const void *data, size_t len, int timeout_ms,
                             sa2a_segment_t **segments_p)
{
    if (team == NULL || segments_p == NULL || (data == NULL && len > 0))
        return SA2A_FAIL_NULL("the team, the data and the output");
    sa2a_status_t status = sa2a_check_chunk(NULL, 0, len);
    if (status != SA2A_OK ||
        (status = run(team, (call_t){ALLGATHER}, data, len, timeout_ms)) != SA2A_OK)
        return status;

    size_t size = team->size * sizeof(sa2a_segment_t);
    for (size_t i = 0; i < team->size; i++)
        size += padded(team->blocks[i].len);
    sa2a_segment_t *chunks = malloc(size);
    if (chunks == NULL)
        return end(team, SA2A_FAIL_NO_MEMORY("the result of an allgather"));
    char *next = (char *)(chunks + team->size);
    for (size_t i = 0; i < team->size; next += padded(chunks[i++].len)) {
        const sa2a_segment_t *block = block_of(team, i);
        chunks[i] = (sa2a_segment_t){memcpy(next, block->data, block->len), block->len};
    }
    *segments_p = chunks;
    return end(team, SA2A_OK);
}

sa2a_status_t sa2a_allreduce(sa2a_team_t *team, const void *values, size_t count,
                             sa2a_datatype_t type, sa2a_reduction_t reduction, int timeout_ms,
                             void *result)
{
    if (team == NULL || (count > 0 && (values == NULL || result == NULL)))
        return SA2A_FAIL_NULL("the team, the values and the result");
    sa2a_reducer_t reducer;
    sa2a_status_t status = sa2a_reducer_find(type, reduction, &reducer);
    if (status != SA2A_OK)
        return status;
    if (count > SA2A_CHUNK_LEN_MAX / reducer.value_size)
        return SA2A_FAIL(SA2A_ERR_INVALID, "%zu values are too many for an allreduce", count);
    if (team->ex == NULL)
        team->reducer = reducer;
    size_t len = count * reducer.value_size;
    call_t call = {ALLREDUCE, (uint8_t)type, (uint8_t)reduction, .count = count};
    if ((status = run(team, call, values, len, timeout_ms)) != SA2A_OK)
        return status;

    if (len > 0)
        memcpy(result, team->scatters ? team->own : block_of(team, 0)->data, len);
    for (size_t i = 1; i < team->size && !team->scatters; i++)
        reducer.combine(result, block_of(team, i)->data, count);
    return end(team, SA2A_OK);
}
