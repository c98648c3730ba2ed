/* What UCX says that it has done over an RDMA device. device.sh chooses its transports. */
#include "support/round.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static int output = -1;

/* With this value, a worker that ends prints each protocol and how often it was used. */
static void record_protocols(int rank, sa2a_comm_params_t *params)
{
    (void)rank, (void)params;
    const char *(*version)(void) = NULL;
    void *ucx = dlopen("libucp.so.0", RTLD_NOW);
    CHECK(ucx != NULL && (*(void **)&version = dlsym(ucx, "ucp_get_version_string")) != NULL);
    if (strverscmp(version(), "1.22") < 0)
        skip_test(SKIP_INAPPLICABLE, "this UCX does not count the uses of its protocols");

    output = memfd_create("output", MFD_CLOEXEC);
    CHECK_EQ(dup2(output, STDOUT_FILENO), STDOUT_FILENO);
    CHECK_EQ(setenv("UCX_PROTO_INFO", "used", 1), 0);
}

static void send_large_chunks(rank_t *self)
{
    enum { N_CHUNKS = 2 };
    round_run(self->comm,
              round_ring(self->comm,
                         (load_t){.n_chunks = N_CHUNKS, .len = 512 * KIB, .way = WAY_BUFFER}));
    rank_barrier(self);
    rank_close(self);

    /* A row reads "| count | range | description | transport |". */
    static char text[16384];
    long n_sent = 0, n_fetched = 0;
    CHECK(fflush(NULL) == 0 && pread(output, text, sizeof(text) - 1, 0) > 0);
    for (const char *row = text; (row = strstr(row, "]   |")) != NULL; row++) {
        char line[256];
        snprintf(line, sizeof(line), "%.*s", (int)strcspn(row, "\n"), row);
        if (strstr(line, "zero-copy read from remote") != NULL && strstr(line, "rc_verbs") != NULL)
            *(strstr(line, "rendezvous") != NULL ? &n_sent : &n_fetched) +=
                strtol(strchr(line, '|') + 1, NULL, 10);
    }
    CHECK_THAT(n_sent == N_CHUNKS && n_fetched == N_CHUNKS, "%s", text);
}

Test(ucx, a_large_pool_chunk_goes_by_zero_copy)
{
    world_run(&(world_t){.n_ranks = 2, .body = send_large_chunks, .configure = record_protocols});
}
