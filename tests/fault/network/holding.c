/* TCP holds what it has sent until the peer's host has it, and no longer. */
#include "fault/network/site.h"
#include "support/counters.h"

#include <stdatomic.h>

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
