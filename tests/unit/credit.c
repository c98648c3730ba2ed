/* A streaming sender that is misled by forged records, so that it sends more than it may. */
#include "api/handles.h"
#include "support/check.h"

#include <criterion/criterion.h>

enum { SENDER, RECEIVER, BYSTANDER, N_RANKS };
enum { LIMIT = 256 * SA2A_KIB, LEN = 1000, PASSES = 16 };

static sa2a_comm_t *comms[N_RANKS];
static sa2a_exchange_t *sending, *receiving;

static sa2a_exchange_t *open_end(int rank, int src, uint64_t op_id)
{
    sa2a_exchange_params_t params = {.struct_size = sizeof(params),
                                     .op_id = op_id,
                                     .dsts = &(int){RECEIVER},
                                     .n_dsts = rank == src,
                                     .srcs = &src,
                                     .n_srcs = rank == RECEIVER,
                                     .flags = SA2A_STREAMING};
    sa2a_exchange_t *ex = NULL;
    CHECK_OK(sa2a_exchange_create(comms[rank], &params, &ex));
    return ex;
}

static void settle(void)
{
    for (int i = 0; i < PASSES * N_RANKS; i++)
        CHECK_OK(sa2a_comm_progress(comms[i % N_RANKS]));
}

/* Returns the receiver's opinion of the sender. */
static sa2a_status_t send_chunk(void)
{
    static const char bytes[LEN];
    CHECK_OK(sa2a_insert(sending, RECEIVER, NULL, 0, bytes, LEN));
    CHECK_OK(sa2a_flush(sending));
    settle();
    return sa2a_comm_peer_status(comms[RECEIVER], SENDER, NULL);
}

/* Sends a record that no exchange wrote, from one end of the edge to the other. */
static void forge(int from, sa2a_record_t record, const void *body, size_t len)
{
    sa2a_link_t *link;
    sa2a_engine_enter(comms[from]->engine);
    CHECK_OK(sa2a_net_link(comms[from]->net, from == SENDER ? RECEIVER : SENDER, &link));
    sa2a_link_post(link, &record, body, len, NULL);
    sa2a_engine_leave(comms[from]->engine);
    settle();
}

static void forge_window(uint64_t bytes)
{
    uint64_t origin = sa2a_counter_origin, limit = origin + bytes;
    sa2a_record_t record = {.type = SA2A_RECORD_CREDIT, .round = origin, .ordinal = origin};
    forge(RECEIVER, record, &limit, sizeof(limit));
}

static void forge_eager_credits(uint64_t bytes)
{
    forge(RECEIVER, (sa2a_record_t){.type = SA2A_RECORD_EAGER_CREDIT, .ordinal = bytes}, NULL, 0);
}

/* `flags` are those that differ from the exchange's. */
static sa2a_record_t edge_record(sa2a_record_type_t type, uint16_t flags, uint32_t count,
                                 uint64_t ordinal)
{
    return (sa2a_record_t){.type = (uint8_t)type,
                           .flags = sa2a_exchange_topology(sending)->wire_flags ^ flags,
                           .count = count,
                           .round = sa2a_counter_origin,
                           .ordinal = sa2a_counter_origin + ordinal};
}

static void start(void)
{
    sa2a_comm_params_t params = {
        .struct_size = sizeof(params), .progress = SA2A_PROGRESS_CALLER, .memory_limit = LIMIT};
    CHECK_OK(sa2a_comm_create_loopback(&params, N_RANKS, comms));
    comms[SENDER]->coll.rank.budget.limit = 16 * LIMIT;
    sending = open_end(SENDER, SENDER, 0);
}

static void stop(void)
{
    sa2a_exchange_destroy(sending);
    sa2a_exchange_destroy(receiving);
    for (int rank = 0; rank < N_RANKS; rank++)
        sa2a_comm_close(comms[rank], 0);
}

static void expect_rejection(const char *fault)
{
    sa2a_error_t error = {0};
    CHECK_STATUS(sa2a_comm_peer_status(comms[RECEIVER], SENDER, &error), SA2A_ERR_PROTOCOL);
    CHECK_HAS(error.text, fault);

    sa2a_exchange_t *ends[] = {open_end(BYSTANDER, BYSTANDER, 1), open_end(RECEIVER, BYSTANDER, 1)};
    for (size_t i = 0; i < SA2A_COUNT_OF(ends); i++)
        CHECK_OK(sa2a_insert_finished(ends[i]));
    settle();
    for (size_t i = 0; i < SA2A_COUNT_OF(ends); i++) {
        CHECK_OK(sa2a_wait(ends[i], 0));
        sa2a_exchange_destroy(ends[i]);
    }
}

/* Sends until the sender holds a chunk back. The receiver extracts nothing. */
static void send_all_that_is_allowed(void)
{
    sa2a_peer_counters_t counters = {.struct_size = sizeof(counters)};
    for (uint64_t n_sent = 0; counters.chunks_received == n_sent; n_sent++) {
        CHECK_OK(send_chunk());
        CHECK_OK(sa2a_comm_peer_counters(comms[RECEIVER], SENDER, &counters));
    }
}

TestSuite(credit, .init = start, .fini = stop);

Test(credit, one_chunk_past_the_window_fails_the_sender)
{
    receiving = open_end(RECEIVER, SENDER, 0);
    send_all_that_is_allowed();
    forge_window(LIMIT / 4 + sa2a_charge(LEN));
    expect_rejection("beyond its credit");
    CHECK_STATUS(sa2a_wait(receiving, 0), SA2A_ERR_PROTOCOL);
}

Test(credit, one_chunk_past_the_eager_credits_fails_the_sender)
{
    send_all_that_is_allowed();
    forge_eager_credits(sa2a_charge(LEN));
    send_chunk();
    expect_rejection("beyond its eager credits");
}

Test(credit, one_empty_round_past_the_eager_credits_fails_the_sender)
{
    for (size_t round = 0; round <= SA2A_EAGER_CREDITS / SA2A_EDGE_CHARGE; round++) {
        CHECK_OK(sa2a_comm_peer_status(comms[RECEIVER], SENDER, NULL));
        forge_eager_credits(SA2A_EAGER_CREDITS);
        CHECK_OK(sa2a_insert_finished(sending));
        settle();
        sa2a_exchange_destroy(sending);
        sending = open_end(SENDER, SENDER, 0);
    }
    expect_rejection("beyond its eager credits");
}

Test(credit, an_abort_that_claims_more_than_the_eager_credits_fails_the_sender)
{
    CHECK_OK(send_chunk());
    int32_t cause[] = {SA2A_ERR_CANCELLED, SENDER};
    sa2a_record_t record = edge_record(SA2A_RECORD_ABORT, 0, 0, 0);
    record.ordinal = SA2A_EAGER_CREDITS + 1;
    forge(SENDER, record, cause, sizeof(cause));
    expect_rejection("an abort beyond");
}

static void post(sa2a_record_type_t type, uint16_t flags, uint32_t count, uint64_t ordinal)
{
    static const char body[SA2A_CHUNK_HEADER];
    forge(SENDER, edge_record(type, flags, count, ordinal), body, sizeof(body));
}

Test(credit, an_eager_record_on_a_holding_edge_fails_the_sender)
{
    post(SA2A_RECORD_FRAME, SA2A_FLAG_EAGER | SA2A_FLAG_STREAMING, 1, 0);
    expect_rejection("a holding edge");
}

/* Extracting it would return eager credits for the attachment, which cost none. */
Test(credit, a_chunk_that_is_partly_eager_fails_the_sender)
{
    receiving = open_end(RECEIVER, SENDER, 0);
    post(SA2A_RECORD_FRAME, SA2A_FLAG_EAGER | SA2A_FLAG_ATTACHED, 1, 0);
    post(SA2A_RECORD_ATTACHMENT, 0, 0, 1);
    expect_rejection("partly eager");
}

Test(credit, that_was_never_granted_fails_the_sender)
{
    forge_window(LIMIT);
    send_chunk();
    expect_rejection("beyond its credit");
}
