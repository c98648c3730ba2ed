/* The record decoder, the endpoint and the collective, on a live rank. The input is a run of
 * packets from one peer, mixed with calls by the rank's user. Whatever that peer says, it may fail
 * only itself and the exchanges that involve it: one with a healthy peer runs throughout, and must
 * complete. */
#include "impostor.h"

enum { TARGET, IMPOSTOR, HEALTHY, N_RANKS };

enum {
    N_OP_IDS = 4, /* for exchanges with the impostor: one for each set of flags */
    HEALTHY_OP_ID = N_OP_IDS,
    CHUNK_LEN = 1000, /* too long to ride in a record */
    PASSES_TO_COMPLETE = 64
};

typedef struct job {
    sa2a_comm_t *comms[N_RANKS];
    sa2a_exchange_t *healthy[N_RANKS];
    sa2a_exchange_t *exposed[N_OP_IDS];
    sa2a_batch_t *kept;
    impostor_t impostor;
} job_t;

static const uint8_t chunk_bytes[CHUNK_LEN] = "the same bytes in every chunk";

static sa2a_status_t create(sa2a_comm_t *comm, uint64_t op_id, int peer, uint32_t flags,
                            sa2a_exchange_t **ex_p)
{
    sa2a_exchange_params_t params = {.struct_size = sizeof(params),
                                     .op_id = op_id,
                                     .dsts = &peer,
                                     .n_dsts = 1,
                                     .srcs = &peer,
                                     .n_srcs = flags & SA2A_DISCOVER ? 0 : 1,
                                     .flags = flags};
    return sa2a_exchange_create(comm, &params, ex_p);
}

static sa2a_status_t send_chunk(sa2a_exchange_t *ex, int dst)
{
    sa2a_status_t status = sa2a_insert(ex, dst, NULL, 0, chunk_bytes, sizeof(chunk_bytes));
    return status == SA2A_OK ? sa2a_flush(ex) : status;
}

/* ---- The exchange that must not notice ---- */

static int partner_of(int rank)
{
    return TARGET + HEALTHY - rank;
}

static void begin_healthy(job_t *job, int rank, uint32_t flags)
{
    sa2a_exchange_t **ex_p = &job->healthy[rank];
    REQUIRE(create(job->comms[rank], HEALTHY_OP_ID, partner_of(rank), flags, ex_p) == SA2A_OK);
    REQUIRE(send_chunk(*ex_p, partner_of(rank)) == SA2A_OK);
}

static void finish_healthy(job_t *job, int rank)
{
    REQUIRE(send_chunk(job->healthy[rank], partner_of(rank)) == SA2A_OK);
    REQUIRE(sa2a_insert_finished(job->healthy[rank]) == SA2A_OK);
}

static void check_healthy(job_t *job, int rank)
{
    sa2a_exchange_t *ex = job->healthy[rank];
    for (int passes = 0; sa2a_wait(ex, 0) != SA2A_OK; passes++)
        REQUIRE(passes < PASSES_TO_COMPLETE);

    size_t n_chunks = 0;
    sa2a_status_t status;
    for (sa2a_batch_t *batch;
         (status = sa2a_extract(ex, partner_of(rank), 0, &batch)) == SA2A_OK;) {
        sa2a_chunk_t chunk;
        for (size_t n; sa2a_batch_read(batch, &chunk, 1, sizeof(chunk), &n) == SA2A_OK; n_chunks++)
            REQUIRE(chunk.len == CHUNK_LEN && memcmp(chunk.data, chunk_bytes, CHUNK_LEN) == 0);
        sa2a_batch_release(batch);
    }
    REQUIRE(status == SA2A_END && n_chunks == 2);
    REQUIRE(sa2a_comm_peer_status(job->comms[rank], partner_of(rank), NULL) == SA2A_OK);
    sa2a_exchange_destroy(ex);
}

/* ---- The exchanges with the impostor, whose calls may return anything ---- */

static void touch(const void *view, size_t len)
{
    for (const volatile uint8_t *byte = view; len > 0; len--)
        (void)*byte++;
}

static void extract(job_t *job, sa2a_exchange_t *ex)
{
    sa2a_batch_t *batch;
    if (sa2a_extract(ex, SA2A_ANY_SOURCE, 0, &batch) != SA2A_OK)
        return;
    REQUIRE(sa2a_batch_source(batch) == IMPOSTOR);

    sa2a_chunk_t chunk;
    sa2a_status_t status;
    for (size_t n; (status = sa2a_batch_read(batch, &chunk, 1, sizeof(chunk), &n)) == SA2A_OK;) {
        touch(chunk.meta, chunk.meta_len);
        touch(chunk.data, chunk.len);
    }
    REQUIRE(status == SA2A_END ||
            (status == SA2A_ERR_PROTOCOL && sa2a_last_error()->peer == IMPOSTOR));
    sa2a_batch_release(job->kept);
    job->kept = batch;
}

static void describe(sa2a_exchange_t *ex)
{
    /* A peer's words end up in the text. */
    if (sa2a_wait(ex, 0) != SA2A_OK)
        REQUIRE(strpbrk(sa2a_last_error()->text, "\r\n") == NULL);
}

/* Half of all steps are packets. A call on an op id that has no exchange creates one. */
typedef enum step {
    INSERT = 8,
    FINISH,
    EXTRACT,
    WAIT,
    DESTROY,
    DISCARD,
    TRIM,
    N_STEPS = 16
} step_t;

static void call(job_t *job, step_t step, uint32_t op_id)
{
    sa2a_comm_t *comm = job->comms[TARGET];
    sa2a_exchange_t **ex_p = &job->exposed[op_id];
    if (step == DISCARD) {
        REQUIRE(sa2a_comm_discard(comm, op_id, op_id) == SA2A_OK);
    } else if (step == TRIM) {
        REQUIRE(sa2a_comm_trim(comm) == SA2A_OK);
    } else if (*ex_p == NULL) {
        create(comm, op_id, IMPOSTOR, op_id, ex_p);
    } else if (step == INSERT) {
        send_chunk(*ex_p, IMPOSTOR);
    } else if (step == FINISH) {
        sa2a_insert_finished(*ex_p);
    } else if (step == EXTRACT) {
        extract(job, *ex_p);
    } else if (step == DESTROY) {
        sa2a_exchange_destroy(*ex_p);
        *ex_p = NULL;
    } else {
        describe(*ex_p);
    }
}

static void start(job_t *job, input_t *input)
{
    /* A peer can fill a holding rank's limit with no malformed record, but not stall a stream. */
    static const uint64_t frozen_ns = 0;
    bool limited = input_u8(input) & 1;
    sa2a_comm_params_t params = {.struct_size = sizeof(params),
                                 .progress = SA2A_PROGRESS_CALLER,
                                 .share = SA2A_ON,
                                 .memory_limit = limited ? 64 * SA2A_KIB : 0};
    REQUIRE(sa2a_comm_create_loopback(&params, N_RANKS, job->comms) == SA2A_OK);
    job->comms[TARGET]->engine->virtual_now_ns = &frozen_ns;
    REQUIRE(sa2a_comm_close(job->comms[IMPOSTOR], 0) == SA2A_OK);
    impostor_attach(&job->impostor, job->comms[TARGET], IMPOSTOR, *input);
    begin_healthy(job, TARGET, limited ? SA2A_STREAMING : 0);
    begin_healthy(job, HEALTHY, limited ? SA2A_STREAMING : 0);
}

static void end(job_t *job)
{
    finish_healthy(job, TARGET);
    finish_healthy(job, HEALTHY);
    check_healthy(job, TARGET);
    check_healthy(job, HEALTHY);
    sa2a_comm_close(job->comms[HEALTHY], 0);
    sa2a_comm_close(job->comms[TARGET], 0);
    for (size_t op_id = 0; op_id < N_OP_IDS; op_id++) {
        if (job->exposed[op_id] != NULL)
            extract(job, job->exposed[op_id]);
        sa2a_exchange_destroy(job->exposed[op_id]);
    }
    sa2a_batch_release(job->kept);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    input_t input = {data, size};
    job_t job = {.kept = NULL};
    start(&job, &input);
    while (input.size > 0) {
        uint8_t byte = input_u8(&input);
        step_t step = (step_t)(byte % N_STEPS);
        if (step < INSERT)
            impostor_send(&job.impostor, &input);
        else
            call(&job, step, (uint32_t)(byte / N_STEPS % N_OP_IDS));
    }
    end(&job);
    return 0;
}
