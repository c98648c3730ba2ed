/* A unit test of code that communicates: four ranks on one thread, with no launcher or network.
 *
 * The code under test sends each key to the rank that owns it. No call blocks until the ranks
 * extract, and a wait on one rank drives them all. */
#include <sa2a/sa2a.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { N_RANKS = 4, N_KEYS = 1000, TIMEOUT_MS = 30000 };

#define EXPECT(condition) expect(condition, #condition, __LINE__)

static void expect(bool holds, const char *condition, int line)
{
    if (holds)
        return;
    fprintf(stderr, "unit-test: line %d: %s is false; the last error was '%s'\n", line, condition,
            sa2a_last_error()->text);
    exit(EXIT_FAILURE);
}

static sa2a_exchange_t *scatter_keys(sa2a_comm_t *comm)
{
    static const int everyone[N_RANKS] = {0, 1, 2, 3};
    sa2a_exchange_params_t params = {.struct_size = sizeof(params),
                                     .dsts = everyone,
                                     .n_dsts = N_RANKS,
                                     .srcs = everyone,
                                     .n_srcs = N_RANKS};
    sa2a_exchange_t *ex;
    EXPECT(sa2a_exchange_create(comm, &params, &ex) == SA2A_OK);
    for (int key = 0; key < N_KEYS; key++)
        EXPECT(sa2a_insert(ex, key % N_RANKS, NULL, 0, &key, sizeof(key)) == SA2A_OK);
    return ex;
}

static void expect_keys_in_order(sa2a_exchange_t *ex, int src, int owner)
{
    int key = owner;
    sa2a_batch_t *batch;
    sa2a_status_t status;
    while ((status = sa2a_extract(ex, src, TIMEOUT_MS, &batch)) == SA2A_OK) {
        for (sa2a_chunk_t chunk; sa2a_batch_next(batch, &chunk) == SA2A_OK; key += N_RANKS)
            EXPECT(chunk.len == sizeof(key) && memcmp(chunk.data, &key, sizeof(key)) == 0);
        sa2a_batch_release(batch);
    }
    EXPECT(status == SA2A_END);
    EXPECT(key == N_KEYS + owner);
}

int main(void)
{
    sa2a_comm_params_t params = {.struct_size = sizeof(params), .progress = SA2A_PROGRESS_CALLER};
    sa2a_comm_t *comms[N_RANKS];
    EXPECT(sa2a_comm_create_loopback(&params, N_RANKS, comms) == SA2A_OK);

    sa2a_exchange_t *exchanges[N_RANKS];
    for (int rank = 0; rank < N_RANKS; rank++)
        exchanges[rank] = scatter_keys(comms[rank]);

    /* The test decides the order of events: nobody completes while one rank holds back. */
    for (int rank = 0; rank < N_RANKS - 1; rank++)
        EXPECT(sa2a_insert_finished(exchanges[rank]) == SA2A_OK);
    EXPECT(sa2a_wait(exchanges[0], 10) == SA2A_TIMEOUT);
    EXPECT(sa2a_insert_finished(exchanges[N_RANKS - 1]) == SA2A_OK);

    for (int rank = 0; rank < N_RANKS; rank++) {
        for (int src = 0; src < N_RANKS; src++)
            expect_keys_in_order(exchanges[rank], src, rank);
        EXPECT(sa2a_wait(exchanges[rank], TIMEOUT_MS) == SA2A_OK);
        sa2a_exchange_destroy(exchanges[rank]);
    }
    for (int rank = 0; rank < N_RANKS; rank++)
        EXPECT(sa2a_comm_close(comms[rank], TIMEOUT_MS) == SA2A_OK);
    printf("unit-test: %d keys from each of %d ranks reached their owners\n", N_KEYS, N_RANKS);
    return EXIT_SUCCESS;
}
