/* What an exchange says of itself when it is stuck, and when it has been cancelled. */
#include "api/environment.h"
#include "api/loopback.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

TestSuite(describe, .init = environment_clear, .fini = loopback_end);

static void expect_description(sa2a_exchange_t *ex, const char *expected)
{
    char *text = NULL;
    loopback_settle();
    CHECK_OK(sa2a_exchange_describe(ex, &text));
    CHECK_THAT(strcmp(text, expected) == 0, "expected:\n%sbut got:\n%s", expected, text);
    free(text);
}

static void expect_line(sa2a_exchange_t *ex, const char *line)
{
    char *text = NULL;
    loopback_settle();
    CHECK_OK(sa2a_exchange_describe(ex, &text));
    CHECK_HAS(text, line);
    free(text);
}

Test(describe, each_line_goes_as_its_work_is_done)
{
    loopback_start(2);
    sa2a_exchange_t *in = loopback_open(0, PLAIN, NOBODY, PEERS(1));
    expect_description(in, "exchange 0 on rank 0 is not complete\n"
                           "this rank has not finished inserting\n"
                           "rank 1 owes all its data (nothing yet: does it list this rank?)\n");

    sa2a_exchange_t *out = loopback_open(1, PLAIN, PEERS(0), NOBODY);
    sa2a_writer_t *writer = NULL;
    CHECK_OK(sa2a_insert_finished(in));
    CHECK_OK(sa2a_writer_open(out, 0, &writer));
    for (int i = 0; i < 3; i++)
        CHECK_OK(sa2a_insert(out, 0, NULL, 0, "x", 1));
    expect_description(in,
                       "exchange 0 on rank 0 is not complete\n"
                       "rank 1 owes the rest of its data; chunks arrived: 3, not extracted: 3\n");
    expect_description(out, "exchange 0 on rank 1 is not complete\n"
                            "this rank has not finished inserting\n"
                            "this rank owes rank 0 the rest of its data; chunks flushed: 3, "
                            "open writers: 1\n");

    sa2a_batch_t *batch = NULL;
    CHECK_OK(sa2a_extract(in, 1, 0, &batch));
    sa2a_batch_release(batch);
    expect_line(in, "chunks arrived: 3, not extracted: 0\n");

    CHECK_OK(sa2a_writer_close(writer));
    CHECK_OK(sa2a_insert_finished(out));
    expect_description(in, "exchange 0 on rank 0 is complete\n");
}

Test(describe, every_rank_is_named_where_a_timeout_has_room_for_a_few)
{
    int srcs[LOOPBACK_MAX_RANKS - 1];
    char expected[8192] = "exchange 0 on rank 0 is not complete\n";
    for (int src = 1; src < LOOPBACK_MAX_RANKS; src++) {
        srcs[src - 1] = src;
        snprintf(expected + strlen(expected), sizeof(expected) - strlen(expected),
                 "rank %d owes all its data (nothing yet: does it list this rank?)\n", src);
    }
    loopback_start(LOOPBACK_MAX_RANKS);
    sa2a_exchange_t *ex = loopback_open(
        0, (sa2a_exchange_params_t){.srcs = srcs, .n_srcs = COUNT_OF(srcs)}, NOBODY, NOBODY);
    CHECK_OK(sa2a_insert_finished(ex));
    CHECK_STATUS(sa2a_wait(ex, 1), SA2A_TIMEOUT);
    CHECK_HAS(sa2a_last_error()->text, "and 59 more");
    expect_description(ex, expected);
}

Test(describe, a_streaming_sender_says_why_it_has_no_room)
{
    static const char payload[64 * KIB];
    const sa2a_exchange_params_t streaming = {.flags = SA2A_STREAMING};
    environment_set("SA2A_MEMORY_LIMIT", "1M");
    loopback_start(2);
    sa2a_exchange_t *out = loopback_open(0, streaming, PEERS(1), NOBODY);
    while (sa2a_insert(out, 1, NULL, 0, payload, sizeof(payload)) == SA2A_OK)
        continue;
    expect_line(out, "rank 1 owes room for more (it has not opened this edge)\n");

    sa2a_exchange_t *in = loopback_open(1, streaming, NOBODY, PEERS(0));
    expect_line(out, "rank 1 owes room for more (it is not extracting)\n");
    expect_line(in, "(it streams: extract to make room)\n");
}

Test(describe, data_that_nobody_claims_points_to_the_mistake)
{
    loopback_start(3);
    sa2a_exchange_t *in = loopback_open(0, (sa2a_exchange_params_t){.op_id = 7}, NOBODY, PEERS(1));
    CHECK_OK(sa2a_insert_finished(in));
    CHECK_OK(sa2a_insert_finished(
        loopback_open(1, (sa2a_exchange_params_t){.op_id = 8}, PEERS(0), NOBODY)));
    CHECK_OK(sa2a_insert_finished(
        loopback_open(2, (sa2a_exchange_params_t){.op_id = 7}, PEERS(0), NOBODY)));
    expect_line(in,
                "rank 1 has sent unclaimed data for op id 8 (do the ranks agree on the op id?)");
    expect_line(in, "rank 2 has sent unclaimed data for op id 7 (not listed as a source)");
}

Test(describe, a_discovery_names_the_rank_that_it_waits_for)
{
    loopback_start(2);
    sa2a_exchange_t *ex =
        loopback_open(0, (sa2a_exchange_params_t){.flags = SA2A_DISCOVER}, NOBODY, NOBODY);
    CHECK_OK(sa2a_insert_finished(ex));
    expect_line(ex, "rank 1 owes the end of discovery");
}

Test(describe, a_missing_address_is_the_reason_given)
{
    sa2a_comm_params_t params = {
        .struct_size = sizeof(params), .bootstrap = SA2A_BOOTSTRAP_MANUAL, .n_ranks = 2};
    CHECK_OK(sa2a_comm_create(&params, &loopback_comms[0]));
    sa2a_exchange_t *ex = loopback_open(0, PLAIN, PEERS(1), PEERS(1));
    CHECK_OK(sa2a_insert_finished(ex));
    expect_description(ex, "exchange 0 on rank 0 is not complete\n"
                           "rank 1 owes all its data (its address is not set)\n"
                           "rank 1 has yet to take what was sent; messages: 1 "
                           "(its address is not set)\n");
}

Test(describe, the_reason_for_a_cancel_reaches_senders_receivers_and_their_peers)
{
    loopback_start(4);
    sa2a_exchange_t *chain[] = {
        loopback_open(0, PLAIN, PEERS(1), NOBODY), loopback_open(1, PLAIN, PEERS(2), PEERS(0)),
        loopback_open(2, PLAIN, PEERS(3), PEERS(1)), loopback_open(3, PLAIN, NOBODY, PEERS(2))};
    CHECK_OK(sa2a_insert(chain[0], 1, NULL, 0, "x", 1));
    sa2a_exchange_cancel(chain[1], "100%s\nfull");
    sa2a_exchange_cancel(chain[1], "a second reason");
    for (size_t i = 0; i < COUNT_OF(chain); i++) {
        CHECK_STATUS(sa2a_wait(chain[i], PATIENCE), SA2A_ERR_CANCELLED);
        CHECK_EQ(sa2a_last_error()->peer, 1);
        expect_line(chain[i], " has failed: rank 1 cancelled exchange 0: 100%s?full\n");
    }
}

Test(describe, a_reason_that_is_too_long_is_cut_and_fails_no_endpoint)
{
    char reason[1000] = {0};
    memset(reason, 'r', sizeof(reason) - 1);
    loopback_start(2);
    sa2a_exchange_t *in = loopback_open(1, PLAIN, NOBODY, PEERS(0));
    sa2a_exchange_cancel(loopback_open(0, PLAIN, PEERS(1), NOBODY), reason);
    expect_line(in, "rrr...\n");
    CHECK_OK(sa2a_comm_peer_status(loopback_comms[1], 0, NULL));
}
