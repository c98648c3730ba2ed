/* The communication layer as the layers above see it. They include no other header of comm/.
 *
 * A context is one rank's view of the job: its transports, its memory pool and its endpoints. An
 * endpoint is a reliable, ordered stream of records to and from one peer. It chooses how each body
 * travels: inside the record, as a loan of shared memory, or through a transport.
 *
 * The caller holds the engine's lock, except to read what never changes. Sending never calls back:
 * a record goes into a ring or a queue, and a task does the rest. */
#ifndef SA2A_COMM_COMM_H
#define SA2A_COMM_COMM_H

#include "comm/record.h"
#include "memory/parts.h"
#include "memory/pool.h"
#include "progress/engine.h"
#include "util/config.h"
#include "util/error.h"

#include <sa2a/cuda.h>

typedef struct sa2a_context sa2a_context_t;
typedef struct sa2a_endpoint sa2a_endpoint_t;
typedef struct sa2a_gpu sa2a_gpu_t;
typedef struct sa2a_loopback_group sa2a_loopback_group_t;

/* ---- Joining a job. These two block, and are called without the lock. ---- */

/* The argument of a launcher's allgather. */
typedef struct sa2a_launcher {
    int n_ranks;
    uint32_t timeout_ms;
} sa2a_launcher_t;

/* Sets `rank`, `n_ranks` and `allgather` from the launcher. With no launcher, the job has one
 * rank. */
sa2a_status_t sa2a_bootstrap_ask_launcher(sa2a_launcher_t *launcher, sa2a_comm_params_t *params);

/* Exchanges addresses by `params->allgather`. A rank that could not open its context passes NULL
 * and keeps its last error; then every rank fails, and none is left waiting. */
sa2a_status_t sa2a_bootstrap_meet(const sa2a_comm_params_t *params, sa2a_context_t *ctx);

/* ---- The context ---- */

/* The body of a received record. An inline body has no block, and lasts only for the call. */
typedef struct sa2a_body {
    sa2a_block_t *block;
    const uint8_t *data; /* NULL if there was no memory to receive it */
    size_t len;
    bool unwanted; /* it was `has_room` that denied the memory */
} sa2a_body_t;

/* The callbacks of the layer above. They run only from tasks and pollers, never inside its
 * calls. */
typedef struct sa2a_sink {
    /* Records come in the order sent. Returns NULL, or a protocol error that fails the endpoint. */
    const char *(*receive)(void *arg, sa2a_endpoint_t *ep, const sa2a_record_t *record,
                           const sa2a_body_t *body);
    /* Says whether to allocate for a body that does not belong to a streaming edge. */
    bool (*has_room)(void *arg, size_t len);
    void (*endpoint_down)(void *arg, sa2a_endpoint_t *ep);
    void (*endpoint_replaced)(void *arg, sa2a_endpoint_t *ep);
    void (*blocks_written)(void *arg); /* a GPU stream has finished with some blocks */
    void *arg;
    size_t endpoint_user_size; /* the size of sa2a_endpoint_user() */
    void (*idle)(void *arg);   /* an idle time has passed, so caches should fade; may be NULL */
} sa2a_sink_t;

/* Makes a context with no transport yet. Returns NULL if there is no memory. */
sa2a_context_t *sa2a_context_create(sa2a_engine_t *engine, const sa2a_config_t *config,
                                    bool in_process, sa2a_sink_t sink);

/* Gives the context a GPU. This comes before it is opened. */
sa2a_status_t sa2a_context_use_gpu(sa2a_context_t *ctx, const sa2a_cuda_params_t *params);

/* Attaches the transports. Ranks in one process pass the same `group_p`, which points to NULL at
 * first. A rank whose peers are other processes passes NULL. */
sa2a_status_t sa2a_context_open(sa2a_context_t *ctx, sa2a_loopback_group_t **group_p);

/* Closing takes three steps. The first says goodbye on every endpoint, and the second drops every
 * connection and transport. The third frees the context, once none of its blocks is in use. */
void sa2a_context_say_goodbye(sa2a_context_t *ctx);
void sa2a_context_shut_down(sa2a_context_t *ctx);
void sa2a_context_destroy(sa2a_context_t *ctx);

bool sa2a_context_is_closing(const sa2a_context_t *ctx);

/* Returns an endpoint whose goodbye is still unsettled, or NULL. */
sa2a_endpoint_t *sa2a_context_lingering_endpoint(sa2a_context_t *ctx);

int sa2a_context_rank(const sa2a_context_t *ctx);
int sa2a_context_size(const sa2a_context_t *ctx);
sa2a_engine_t *sa2a_context_engine(const sa2a_context_t *ctx);
const sa2a_config_t *sa2a_context_config(const sa2a_context_t *ctx);
uint64_t sa2a_context_peer_timeout_ns(const sa2a_context_t *ctx);
bool sa2a_context_has_thread(const sa2a_context_t *ctx);

/* Returns this rank's address, or NULL if all of its peers are in this process. */
const void *sa2a_context_address(const sa2a_context_t *ctx, size_t *len_p);
sa2a_status_t sa2a_context_set_peer(sa2a_context_t *ctx, int peer, const void *bytes, size_t len);

/* Gives a number that is equal for ranks that can share memory, or 0 for a rank that shares with
 * none. Returns false if the rank's address is not set. */
bool sa2a_context_host(const sa2a_context_t *ctx, int rank, uint64_t *host_p);

/* These name the network transport, what it runs on, why it was chosen, and the path to a peer. */
const char *sa2a_context_transport(const sa2a_context_t *ctx);
const char *sa2a_context_transport_detail(const sa2a_context_t *ctx);
const char *sa2a_context_transport_reason(const sa2a_context_t *ctx);
const char *sa2a_context_path(const sa2a_context_t *ctx, int peer);

sa2a_pool_t *sa2a_context_pool(sa2a_context_t *ctx);
void sa2a_context_trim(sa2a_context_t *ctx);

/* Allocates from the pool for a user's call. Before it refuses, it polls every peer, so any record
 * may have been handled by the time that it returns. */
sa2a_status_t sa2a_context_alloc(sa2a_context_t *ctx, sa2a_memory_kind_t memory, size_t len,
                                 sa2a_block_t **block_p);

/* Unmaps the pages of a block that is borrowed from another process, until they are read again. It
 * has no effect on any other block, or on NULL. */
void sa2a_block_evict(sa2a_block_t *block);

/* Starts a set of the parts of a body that are to outlive it. Returns NULL if the block cannot be
 * cut, or if there is no memory. */
sa2a_parts_t *sa2a_context_parts_of(sa2a_context_t *ctx, sa2a_block_t *block);

/* Adds to the counters of the other ranks' host slabs that this one has mapped. It asks the
 * kernel. */
void sa2a_context_count_imports(sa2a_context_t *ctx, sa2a_comm_counters_t *counters);

/* Returns the bytes of the pool that peers are reading in place. */
sa2a_gauge_t sa2a_context_lent(const sa2a_context_t *ctx);

/* Returns the bytes lent to other ranks, plus those of holding edges' bodies still arriving. */
uint64_t sa2a_context_in_transit(const sa2a_context_t *ctx);

/* Says whether any host memory is lent, to this rank or another. */
bool sa2a_context_has_loans(const sa2a_context_t *ctx);

/* ---- Endpoints ---- */

/* Gives the endpoint for `peer`, and starts connecting if it is new. Once its rank has been
 * replaced, it lasts only while it is held. */
sa2a_status_t sa2a_context_endpoint(sa2a_context_t *ctx, int peer, sa2a_endpoint_t **ep_p);

/* Whatever keeps a pointer to an endpoint across a call of sa2a_context_set_peer() holds it. */
void sa2a_endpoint_hold(sa2a_endpoint_t *ep);
void sa2a_endpoint_release(sa2a_endpoint_t *ep);

/* Returns the endpoint for `peer`, or NULL if none has been needed. */
sa2a_endpoint_t *sa2a_context_find(const sa2a_context_t *ctx, int peer);

/* Iterates from NULL to NULL over all endpoints, including those of ranks since replaced. */
sa2a_endpoint_t *sa2a_context_next_endpoint(const sa2a_context_t *ctx,
                                            const sa2a_endpoint_t *previous);

int sa2a_endpoint_peer(const sa2a_endpoint_t *ep);

/* Returns the memory in which the layer above keeps its state for the peer. It starts zeroed. */
void *sa2a_endpoint_user(sa2a_endpoint_t *ep);

/* This layer counts messages and their paths. The layer above adds chunks and their bytes. */
sa2a_peer_counters_t *sa2a_endpoint_counters(sa2a_endpoint_t *ep);

/* Says whether the peer's address is known. Until then its memory limit reads as 0, for none. */
bool sa2a_endpoint_has_address(const sa2a_endpoint_t *ep);
uint64_t sa2a_endpoint_peer_memory_limit(const sa2a_endpoint_t *ep);

/* The first says whether pool blocks travel as loans now. The second says whether they are
 * expected to, so that a body outside the pool is best copied into it. */
bool sa2a_endpoint_lends(const sa2a_endpoint_t *ep);
bool sa2a_endpoint_prefers_pool(const sa2a_endpoint_t *ep);

/* Hints that a frame of `len` bytes, which a ring could take, is being written for the peer. With
 * 0, it hints that a record is about to be sent. */
void sa2a_endpoint_prepare(const sa2a_endpoint_t *ep, size_t len);

/* Hints that a record from the peer is likely to come soon. */
void sa2a_endpoint_expect(const sa2a_endpoint_t *ep);

/* Returns words for an error text if the endpoint is not carrying records yet, or else NULL. */
const char *sa2a_endpoint_hindrance(const sa2a_endpoint_t *ep);

/* An endpoint is down once `endpoint_down` has been called for it. It can stop receiving sooner. A
 * peer that has departed closed its communicator, and did not fail. */
bool sa2a_endpoint_is_down(const sa2a_endpoint_t *ep);
bool sa2a_endpoint_is_receiving(const sa2a_endpoint_t *ep);
bool sa2a_endpoint_has_departed(const sa2a_endpoint_t *ep);

/* Returns the reason why the endpoint is no longer open. */
const sa2a_error_t *sa2a_endpoint_error(const sa2a_endpoint_t *ep);

/* Fails the endpoint after what has already arrived has been handled. Later calls do nothing. */
SA2A_PRINTF(3, 4)
void sa2a_endpoint_fail(sa2a_endpoint_t *ep, sa2a_status_t status, const char *format, ...);

/* Fails the endpoint at once, so that nothing more from the peer is handled. */
SA2A_PRINTF(3, 4)
void sa2a_endpoint_fail_now(sa2a_endpoint_t *ep, sa2a_status_t status, const char *format, ...);

/* Does the same because the peer sent what `fault` describes. */
void sa2a_endpoint_reject(sa2a_endpoint_t *ep, const char *fault);

/* ---- Control records ---- */

/* A completion counter tracks control records, on any endpoints, until they have left or are lost.
 * It calls `sent` for each. */
typedef struct sa2a_completion {
    sa2a_list_t unsent;
    void (*sent)(struct sa2a_completion *completion);
} sa2a_completion_t;

static inline void sa2a_completion_open(sa2a_completion_t *completion,
                                        void (*sent)(sa2a_completion_t *completion))
{
    sa2a_list_init(&completion->unsent);
    completion->sent = sent;
}

static inline bool sa2a_completion_is_done(const sa2a_completion_t *completion)
{
    return sa2a_list_empty(&completion->unsent);
}

/* Stops tracking. The records still leave, but `sent` is not called again. */
void sa2a_completion_close(sa2a_completion_t *completion);

/* Sends a control record ahead of all flows. If it cannot leave at once, `completion` tracks it,
 * unless that is NULL. The record must not go missing, so a lack of memory fails the endpoint. */
void sa2a_endpoint_post(sa2a_endpoint_t *ep, const sa2a_record_t *record, const void *body,
                        size_t len, sa2a_completion_t *completion);

/* Tracks a record that was posted without a completion counter, unless it has left by now. */
void sa2a_endpoint_track(sa2a_endpoint_t *ep, const sa2a_record_t *record,
                         sa2a_completion_t *completion);

/* ---- Messages and flows ---- */

/* A message is a record and its body, on their way out. */
typedef struct sa2a_message {
    sa2a_list_t node;
    sa2a_record_t record;
    sa2a_block_t *block; /* keeps `data` alive */
    const uint8_t *data;
    size_t len;
    uint64_t charge; /* the sender's; it comes back in `sent` */

    /* The remaining fields belong to this layer. */
    struct sa2a_flow *flow;        /* these two are NULL once nobody waits for it */
    sa2a_completion_t *completion; /* only a control record has one */
    sa2a_list_t completion_node;
    bool staged;   /* the body is a host copy of device memory */
    bool roomy;    /* it has SA2A_INLINE_MAX bytes of `own_body` */
    size_t offset; /* how much has gone to the transport */
    uint32_t token;
    unsigned refs;
    _Alignas(max_align_t) uint8_t own_body[];
} sa2a_message_t;

/* Makes a message, which takes a reference to `block`. Returns NULL if there is no memory. */
sa2a_message_t *sa2a_message_create(sa2a_context_t *ctx, sa2a_block_t *block, const uint8_t *data,
                                    size_t len);

/* Makes a message with an empty body, which the caller writes in `own_body`. */
sa2a_message_t *sa2a_message_create_roomy(sa2a_context_t *ctx);

/* Gives back the unused end of a frame's block, which must be the pool's. */
void sa2a_message_shrink(const sa2a_message_t *message);

/* Frees a message that was never given to a flow. */
void sa2a_message_discard(sa2a_context_t *ctx, sa2a_message_t *message);

/* A flow is a queue of messages that keep their order. An endpoint serves its flows in turn, a
 * fragment at a time, so that none waits behind another's large body. */
typedef struct sa2a_flow {
    sa2a_list_t node;
    sa2a_list_t queue;
    sa2a_list_t in_flight;
    sa2a_endpoint_t *ep;
    void (*sent)(struct sa2a_flow *flow, uint64_t charge);
    uint64_t network_bytes_at_end; /* the endpoint's, with the last payload */
    uint32_t pending;              /* messages in those two lists */
    bool broken;                   /* one was lost with the endpoint */
    bool spoiled;   /* the GPU failed to produce the next; `sent` is called to say so */
    bool ended;     /* a record with SA2A_FLAG_END has gone */
    bool wants_ack; /* which also had SA2A_FLAG_WANT_ACK */
} sa2a_flow_t;

/* The flow calls `sent` as it finishes with each queued message. */
void sa2a_flow_open(sa2a_flow_t *flow, sa2a_endpoint_t *ep,
                    void (*sent)(sa2a_flow_t *flow, uint64_t charge));

/* Drops what is still queued. `sent` is not called again. */
void sa2a_flow_close(sa2a_flow_t *flow);

/* Takes `message` and queues it. */
void sa2a_flow_send(sa2a_flow_t *flow, sa2a_message_t *message);

/* Does the same, unless the message can leave inside the call. Then it returns true, and `sent` is
 * not called. The body must be complete and in host memory. A frame that is lent or has yet to
 * start is shrunk first, and no block may shrink afterwards. */
bool sa2a_flow_offer(sa2a_flow_t *flow, sa2a_message_t *message);

/* Notes that the peer has acknowledged the flow's end, and so all that went before it. */
void sa2a_flow_confirm(const sa2a_flow_t *flow);

/* Returns the message that will leave last, whose record may still be changed, or NULL. */
static inline sa2a_message_t *sa2a_flow_last_queued(sa2a_flow_t *flow)
{
    return SA2A_LIST_LAST(&flow->queue, sa2a_message_t, node);
}

static inline bool sa2a_flow_drained(const sa2a_flow_t *flow)
{
    return flow->pending == 0 && !flow->broken;
}

/* ---- The GPU ---- */

/* Returns NULL if the communicator was created without CUDA. */
sa2a_gpu_t *sa2a_context_gpu(const sa2a_context_t *ctx);

int sa2a_gpu_device(const sa2a_gpu_t *gpu);

/* Returns the reason why a block was last spoiled. */
const sa2a_error_t *sa2a_gpu_error(const sa2a_gpu_t *gpu);

/* Asks the driver how `device` may use the memory at `data`. Either output may be NULL. */
sa2a_status_t sa2a_gpu_access(sa2a_gpu_t *gpu, void *data, int device, bool *readable_p,
                              bool *writable_p);

/* Copies device memory to the host, and waits for it. It needs no lock. */
sa2a_status_t sa2a_gpu_read(sa2a_gpu_t *gpu, void *to, const void *from, size_t len);

/* What a fence does. Every field may be zero. */
typedef struct sa2a_fence_work {
    sa2a_block_t *target; /* `written` more of its bytes are in place, or it is spoiled */
    size_t written;
    sa2a_block_t *held;  /* stays alive until then */
    sa2a_endpoint_t *ep; /* has flows that wait for `target` */
} sa2a_fence_work_t;

/* Does `work` once what is now on `stream` is done. It cannot fail: where it has no event it waits
 * for the stream, and where the device has failed it spoils the target. `busy` says that the stream
 * is known to have work. */
void sa2a_gpu_fence(sa2a_gpu_t *gpu, sa2a_stream_t stream, bool busy, sa2a_fence_work_t work);
bool sa2a_gpu_has_fences(const sa2a_gpu_t *gpu);

/* Between these two, the fences of `stream` share events, which a pass or the second records. */
sa2a_status_t sa2a_gpu_begin_run(sa2a_gpu_t *gpu, sa2a_stream_t stream);
sa2a_status_t sa2a_gpu_end_run(sa2a_gpu_t *gpu, sa2a_stream_t stream);

/* The GPU stream, if there is one, on which the user reads a batch or a retained chunk. */
typedef struct sa2a_reading {
    bool acquired;
    pid_t thread; /* whose stream it is, if it is cudaStreamPerThread; otherwise 0 */
    sa2a_stream_t stream;
} sa2a_reading_t;

/* The second returns a stream on which the calling thread can fence what has been read so far. */
sa2a_reading_t sa2a_gpu_begin_reading(sa2a_stream_t stream);
sa2a_stream_t sa2a_gpu_stream_after(const sa2a_reading_t *reading);

/* Starts copying `len` bytes at `data`, in `source`, to a new block of `memory`, which is unwritten
 * until they are there. With an `ep`, it fills in fragments for that endpoint to send. */
sa2a_status_t sa2a_gpu_copy(sa2a_gpu_t *gpu, sa2a_block_t *source, const uint8_t *data, size_t len,
                            sa2a_memory_kind_t memory, sa2a_endpoint_t *ep, sa2a_block_t **block_p);

/* Queues copies of the chunks' payloads to `target`, each at the next multiple of `alignment`. */
sa2a_status_t sa2a_gpu_pack(sa2a_gpu_t *gpu, const sa2a_cuda_chunk_t *chunks, size_t n_chunks,
                            size_t alignment, uint8_t *target, sa2a_stream_t stream);

#endif
