#include "api/launched.h"

#include "support/round.h"

#include <stdio.h>
#include <stdlib.h>

static void print_and_exit(const char *text)
{
    fprintf(stderr, "%s\n", text);
    _Exit(EXIT_FAILURE);
}

void launched_init(void)
{
    check_set_handler(print_and_exit);
}

void launched_exercise(sa2a_comm_t *comm, int rank, int n_ranks)
{
    CHECK_EQ(sa2a_comm_rank(comm), rank);
    CHECK_EQ(sa2a_comm_size(comm), n_ranks);
    load_t load = {.n_chunks = 30, .len = MIB, .meta_len = 20, .ragged = true, .way = WAY_MIXED};
    round_run(comm, round_all_to_all(comm, load));

    round_spec_t spec = round_ring(comm, load);
    spec.params.flags = SA2A_DISCOVER;
    round_run(comm, spec);
    CHECK_OK(sa2a_comm_close(comm, PATIENCE));
}
