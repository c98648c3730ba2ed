/* TCP holds what it has sent until the peer's host has it, and no longer. */
#include "fault/network/site.h"
#include "support/counters.h"

#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

enum { SENDER, READER };

/* Heartbeats carry receipts too. With this deadline, none comes during a test. */
enum { HOUR_MS = 3600 * 1000 };

static void run(void (*body)(rank_t *self))
{
    site_run((site_t){.hosts = ROOMY IPV4, .deadline_ms = HOUR_MS, .body = body});
}

static round_t *open_edge(rank_t *self, load_t load)
{
    site_exchange(self);
    round_t *round = job_open_edge(self, 0, SENDER, READER, load);
    rank_barrier(self);
    return round;
}

static void send_to_a_stopped_reader(rank_t *self)
{
    load_t load = {.n_chunks = 1, .len = 2 * MIB, .way = WAY_BUFFER};
    round_t *round = open_edge(self, load);
    if (self->rank == SENDER) {
        rank_stop(READER);
        round_send_unfinished(round);
        AWAIT(counters_after_progress(self->comm).used_bytes < load.len);
        rank_resume(READER);
    }
    round_complete(round);
}

Test(holding, ends_once_the_host_has_acknowledged_though_the_peer_is_stopped)
{
    run(send_to_a_stopped_reader);
}

static void note_release(void *released, void *data, size_t len)
{
    (void)data;
    (void)len;
    *(atomic_bool *)released = true;
}

static void send_wrapped(rank_t *self, size_t len, bool answered)
{
    static char chunk[128 * KIB];
    atomic_bool released = false;
    round_t *round = open_edge(self, (load_t){.n_chunks = 0});
    if (self->rank == SENDER) {
        if (!answered)
            hosts_script_at_switch("ip link set port1 down");
        uint64_t n_before = counters_with(self->comm, READER).messages_received;
        CHECK_OK(
            sa2a_insert_wrapped(round->ex, READER, NULL, 0, chunk, len, note_release, &released));
        CHECK_OK(sa2a_flush(round->ex));
        AWAIT(sa2a_comm_progress(self->comm) == SA2A_OK && released &&
              (!answered || counters_with(self->comm, READER).messages_received > n_before));
        hosts_script_at_switch("ip link set port1 up");
    }
    rank_barrier(self);
    round_destroy(round);
}

static void send_long_wrapped(rank_t *self)
{
    send_wrapped(self, 128 * KIB, true);
}

Test(holding, of_the_users_memory_asks_for_a_receipt)
{
    run(send_long_wrapped);
}

static void send_short_wrapped(rank_t *self)
{
    send_wrapped(self, 32 * KIB, false);
}

Test(holding, leaves_a_short_chunk_of_the_users_free_even_in_an_outage)
{
    run(send_short_wrapped);
}

static void send_short_edges_in_an_outage(rank_t *self)
{
    enum { N_ROUNDS = 20, N_CHUNKS = 10, LEN = 1000 };
    site_exchange(self);
    for (int i = 0; self->rank == SENDER && i < N_ROUNDS; i++) {
        if (i == 0)
            hosts_script_at_switch("ip link set port1 down");
        load_t load = {.n_chunks = i % 2 == 0 ? N_CHUNKS : N_CHUNKS / 2 - 1, .len = LEN};
        round_complete(job_open_edge(self, 0, SENDER, READER, load));
    }
    if (self->rank == SENDER) {
        uint64_t used = counters_of(self->comm).used_bytes;
        CHECK(used >= (uint64_t)N_ROUNDS * LEN && used <= (uint64_t)2 * N_ROUNDS * N_CHUNKS * LEN);
        hosts_script_at_switch("ip link set port1 up");
    }
}

Test(holding, takes_about_the_size_of_what_was_sent)
{
    run(send_short_edges_in_an_outage);
}

/* The chunk crawls, so that the reader's goodbye comes first. Then the reader's host is lost. */
static void send_to_a_peer_that_leaves(rank_t *self)
{
    static char chunk[128 * KIB];
    static atomic_bool released;
    round_t *round = open_edge(self, (load_t){.n_chunks = 0});
    if (self->rank == SENDER) {
        hosts_script("tc qdisc add dev wire root tbf rate 8kbit burst 2k limit 4000000 || exit 77");
        CHECK_OK(sa2a_insert_wrapped(round->ex, READER, NULL, 0, chunk, sizeof(chunk), note_release,
                                     &released));
        CHECK_OK(sa2a_flush(round->ex));
    }
    rank_barrier(self);
    if (self->rank == READER) {
        sa2a_comm_close(self->comm, SA2A_FOREVER);
        pause();
    }
    AWAIT(sa2a_comm_progress(self->comm) == SA2A_OK &&
          strcmp(sa2a_comm_path(self->comm, READER), "none") == 0);
    hosts_script_at_switch("ip link set port1 down");
    job_kill(self, READER);
    round_destroy(round);
    AWAIT(sa2a_comm_progress(self->comm) == SA2A_OK && released);
}

Test(holding, ends_if_a_peer_that_has_left_falls_silent)
{
    site_run((site_t){.hosts = BUFFERS(4194304) IPV4,
                      .deadline_ms = timing_scale(2000),
                      .body = send_to_a_peer_that_leaves});
}
