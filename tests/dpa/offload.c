/* What is left to the host's cores. Every test on the double also fails if the host looks at a
 * queue of the network's without having been woken by it. */
#include "api/handles.h"
#include "dpa/double/double.h"
#include "support/round.h"

typedef struct tally {
    unsigned n_datagrams, n_host_polls, n_transmitted;
} tally_t;

/* With the engine entered, no datagram is half handled. */
static tally_t take_tally(rank_t *self)
{
    sa2a_engine_enter(self->comm->engine);
    tally_t tally = {the_double.n_datagrams, the_double.n_host_polls, the_double.n_transmitted};
    sa2a_engine_leave(self->comm->engine);
    return tally;
}

WORLD_TEST(offload, once_connected_the_host_looks_at_no_queue_of_the_network, .n_ranks = 3)
{
    enum { N_ROUNDS = 20 };
    const load_t loads[] = {{.n_chunks = 10, .len = 8}, {.n_chunks = 2, .len = 300 * KIB}};
    round_run(self->comm, round_ring(self->comm, loads[0]));
    CHECK_LE(1, take_tally(self).n_host_polls);

    /* A connect request that was repeated on a slow machine may still come, in one of the first
     * rounds. */
    unsigned n_steady = 0;
    for (unsigned i = 0; i < N_ROUNDS; i++) {
        tally_t before = take_tally(self);
        round_run(self->comm, round_ring(self->comm, loads[i % 2]));
        tally_t after = take_tally(self);
        CHECK(after.n_transmitted > before.n_transmitted);
        if (after.n_datagrams == before.n_datagrams) {
            CHECK_EQ(after.n_host_polls, before.n_host_polls);
            n_steady++;
        }
    }
    CHECK_LE(N_ROUNDS * 3 / 4, n_steady);
}
