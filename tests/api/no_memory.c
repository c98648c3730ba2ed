/* A text is whole or refused, whichever allocation fails. This links the library's own objects. */
#include "api/environment.h"
#include "api/loopback.h"
#include "fault/rig/heap.h"

#include <stdlib.h>

TestSuite(no_memory, .init = environment_clear, .fini = loopback_end);

static sa2a_exchange_t *stuck;

static sa2a_status_t describe(sa2a_comm_t *comm, char **text_p)
{
    (void)comm;
    return sa2a_exchange_describe(stuck, text_p);
}

Test(no_memory, a_text_is_never_handed_out_with_a_part_missing)
{
    sa2a_status_t (*const calls[])(sa2a_comm_t *, char **) = {describe, sa2a_comm_counters_json};
    loopback_start(4);
    stuck = loopback_open(0, PLAIN, PEERS(1, 2, 3), PEERS(1, 2, 3));
    loopback_settle();

    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        char *text = NULL;
        heap_t before = heap_now();
        CHECK_OK(calls[i](loopback_comms[0], &text));
        free(text);
        int64_t n_requests = heap_now().n_requests - before.n_requests;
        CHECK_LE(2, n_requests);
        for (int64_t n_granted = 0; n_granted < n_requests; n_granted++) {
            text = NULL;
            heap_refuse(n_granted, 1);
            CHECK_STATUS(calls[i](loopback_comms[0], &text), SA2A_ERR_NO_MEMORY);
            CHECK(text == NULL);
            CHECK_EQ(heap_now().n_blocks, before.n_blocks);
        }
    }
}
