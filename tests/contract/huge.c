/* A length that does not fit in 32 bits. */
#include "support/counters.h"
#include "support/round.h"

#include <unistd.h>

WORLD_TEST(sizes, a_chunk_past_4_gib_arrives_whole, .n_ranks = 2, .params.share = SA2A_OFF,
           .deadline_s = 300)
{
    const size_t len = ((size_t)1 << 32) + 8;
    if ((size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE) < 3 * len)
        skip_test(SKIP_NO_PLATFORM, "needs 12 GiB of memory");

    load_t load = {.n_chunks = 1, .len = len, .meta_len = 16, .way = WAY_WRITER};
    round_t *round = round_open(self->comm, round_fan_in(self->comm, 1, load));
    round_send(round);
    CHECK_OK(sa2a_wait(round->ex, SA2A_FOREVER));
    round_complete(round);
    if (self->rank == 0)
        CHECK_LE(len, counters_with(self->comm, 1).bytes_transport);
}
