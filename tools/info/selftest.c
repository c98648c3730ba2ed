/* For each of its paths, a rank has one partner: the next rank that it reaches that way. It sends
 * samples to its partners, who check them and forward them to their own. So a chunk that came by
 * any path leaves by every path, and the work grows only as the job does. */
#include "selftest.h"

#include "cli.h"
#include "fail.h"
#include "job.h"
#include "sample.h"

#include <inttypes.h>
#include <sa2a/team.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

/* These op ids are above those of paths.c. */
enum { OP_TEAM = 100, OP_TIMING, OP_SAMPLES };
enum { NO_PARTNER = -1 };
enum { LATENCY_LEN = 8, LATENCY_ROUNDS = 101, BANDWIDTH_CHUNKS = 4, BANDWIDTH_ROUNDS = 3 };
enum { FIRST_HOP, SECOND_HOP, N_HOPS };
enum { SENT, SOUND, N_COUNTS };

static const char *const path_names[] = {"self", "shared", "loopback", "tcp", "ucx", "verbs"};
enum { N_PATHS = sizeof(path_names) / sizeof(*path_names) };

/* From what rides inside a record to what a network transport splits into fragments. */
static const uint32_t lengths[] = {1, 300, 5000, 100003, SAMPLE_MAX_LEN - 1};
enum { N_LENGTHS = sizeof(lengths) / sizeof(*lengths) };

typedef struct test {
    sa2a_comm_t *comm;
    sa2a_team_t *team;
    int rank, size;
    bool has_gpu;
    int partners[N_PATHS];
    memory_t memory;   /* the kind under test */
    const char *stage; /* for errors */
    uint64_t counts[N_PATHS][N_HOPS][N_COUNTS];
} test_t;

static sa2a_status_t expect(const test_t *test, sa2a_status_t status)
{
    if (status < SA2A_OK || status == SA2A_TIMEOUT)
        fail("self-test: rank %d failed while %s %s memory: %s", test->rank, test->stage,
             memory_names[test->memory], sa2a_last_error()->text);
    return status;
}

static void reduce(const test_t *test, void *values, size_t count, sa2a_datatype_t type,
                   sa2a_reduction_t reduction)
{
    expect(test,
           sa2a_allreduce(test->team, values, count, type, reduction, fail_timeout_ms, values));
}

static bool can_send(const test_t *test)
{
    return test->memory < MEMORY_PINNED || test->has_gpu;
}

static void complete(const test_t *test, sa2a_exchange_t *ex)
{
    expect(test, sa2a_wait(ex, fail_timeout_ms));
    sa2a_exchange_destroy(ex);
}

/* ---- Checking ---- */

static sa2a_exchange_t *open_to_partners(const test_t *test, int hop)
{
    int dsts[N_PATHS];
    sa2a_exchange_params_t params = {.struct_size = sizeof(params),
                                     .op_id = OP_SAMPLES + (unsigned)hop,
                                     .dsts = dsts,
                                     .flags = SA2A_DISCOVER};
    for (int path = 0; path < N_PATHS; path++) {
        if (test->partners[path] != NO_PARTNER)
            dsts[params.n_dsts++] = test->partners[path];
    }
    sa2a_exchange_t *ex;
    expect(test, sa2a_exchange_create(test->comm, &params, &ex));
    return ex;
}

static void send_samples(test_t *test, sa2a_exchange_t *ex)
{
    uint32_t seed = ((uint32_t)test->rank * N_MEMORIES + test->memory) * N_PATHS * N_LENGTHS;
    for (uint32_t path = 0; path < N_PATHS && can_send(test); path++) {
        for (int i = 0; i < N_LENGTHS && test->partners[path] != NO_PARTNER; i++) {
            sample_t sample = {test->memory, seed++, lengths[i], path};
            expect(test, sample_insert(test->comm, ex, test->partners[path], &sample, true));
            test->counts[path][FIRST_HOP][SENT]++;
        }
    }
}

static void forward(test_t *test, sa2a_exchange_t *ex, sa2a_batch_t *batch,
                    const sa2a_chunk_t *chunk, sample_t sample)
{
    for (sample.path = 0; sample.path < N_PATHS; sample.path++) {
        if (test->partners[sample.path] == NO_PARTNER)
            continue;
        sa2a_buffer_t *buffer;
        expect(test, sa2a_batch_retain(batch, chunk, &buffer));
        expect(test, sample_insert_buffer(ex, test->partners[sample.path], &sample, buffer));
        test->counts[sample.path][SECOND_HOP][SENT]++;
    }
}

/* Counts the sound chunks of `ex`, and forwards those to `next` unless that is NULL. */
static void receive_samples(test_t *test, sa2a_exchange_t *ex, sa2a_exchange_t *next)
{
    sa2a_batch_t *batch;
    while (expect(test, sa2a_extract(ex, SA2A_ANY_SOURCE, fail_timeout_ms, &batch)) == SA2A_OK) {
        sa2a_chunk_t chunk;
        while (expect(test, sa2a_batch_next(batch, &chunk)) == SA2A_OK) {
            const sample_t *sample = chunk.meta;
            if (chunk.meta_len != sizeof(*sample) || sample->memory != test->memory ||
                sample->path >= N_PATHS || !sample_matches(test->comm, sample, &chunk))
                continue;
            test->counts[sample->path][next != NULL ? FIRST_HOP : SECOND_HOP][SOUND]++;
            if (next != NULL)
                forward(test, next, batch, &chunk, *sample);
        }
        sa2a_batch_release(batch);
    }
}

/* Leaves the whole job's counts in `test`. */
static void check_memory(test_t *test)
{
    memset(test->counts, 0, sizeof(test->counts));
    test->stage = "sending";
    sa2a_exchange_t *first = open_to_partners(test, FIRST_HOP);
    send_samples(test, first);
    expect(test, sa2a_insert_finished(first));
    expect(test, sa2a_wait(first, fail_timeout_ms));

    test->stage = "forwarding";
    sa2a_exchange_t *second = open_to_partners(test, SECOND_HOP);
    receive_samples(test, first, second);
    sa2a_exchange_destroy(first);
    expect(test, sa2a_insert_finished(second));
    receive_samples(test, second, NULL);
    complete(test, second);
    reduce(test, test->counts, sizeof(test->counts) / sizeof(uint64_t), SA2A_TYPE_UINT64,
           SA2A_REDUCE_SUM);
}

/* ---- Timing ---- */

/* Two ranks that time a path while the others wait. On the path "self" they are the same rank. */
typedef struct pair {
    int from, to;
    sa2a_exchange_t *ex;
} pair_t;

static void send_chunks(const test_t *test, sa2a_exchange_t *ex, int dst, int n, uint32_t len)
{
    sample_t sample = {.memory = can_send(test) ? test->memory : MEMORY_POOL, .len = len};
    for (int i = 0; i < n; i++)
        expect(test, sample_insert(test->comm, ex, dst, &sample, false));
    expect(test, sa2a_flush(ex));
}

static void await_chunks(const test_t *test, sa2a_exchange_t *ex, int src, int n)
{
    sa2a_batch_t *batch;
    while (n > 0 && expect(test, sa2a_extract(ex, src, fail_timeout_ms, &batch)) == SA2A_OK) {
        n -= (int)sa2a_batch_count(batch);
        sa2a_batch_release(batch);
    }
}

static int compare_times(const void *a, const void *b)
{
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

/* The median time to send `n` chunks and get a small one back, after one round to warm up. */
static double time_round_trips(const test_t *test, const pair_t *pair, int n_rounds, int n,
                               uint32_t len)
{
    double *times = must_allocate((size_t)n_rounds + 1, sizeof(*times));
    for (int round = 0; round <= n_rounds; round++) {
        double start = job_seconds();
        if (test->rank == pair->from)
            send_chunks(test, pair->ex, pair->to, n, len);
        if (test->rank == pair->to) {
            await_chunks(test, pair->ex, pair->from, n);
            send_chunks(test, pair->ex, pair->from, 1, LATENCY_LEN);
        }
        if (test->rank == pair->from)
            await_chunks(test, pair->ex, pair->to, 1);
        times[round] = job_seconds() - start;
    }
    qsort(times + 1, (size_t)n_rounds, sizeof(*times), compare_times);
    double median = times[1 + n_rounds / 2];
    free(times);
    return median;
}

/* The lowest rank that can send this memory by `path`, and its partner. `from` is -1 for none. */
static pair_t choose_pair(const test_t *test, int path)
{
    bool able = can_send(test) && test->partners[path] != NO_PARTNER;
    int64_t both = able ? (int64_t)test->rank * test->size + test->partners[path] : INT64_MAX;
    reduce(test, &both, 1, SA2A_TYPE_INT64, SA2A_REDUCE_MIN);
    return both == INT64_MAX ? (pair_t){-1, -1}
                             : (pair_t){(int)(both / test->size), (int)(both % test->size)};
}

/* Gives every rank the seconds of the latency's round trip, and of the bandwidth's. */
static void time_pair(test_t *test, pair_t *pair, double seconds[2])
{
    test->stage = "timing";
    if (test->rank == pair->from || test->rank == pair->to) {
        int other = test->rank == pair->from ? pair->to : pair->from;
        sa2a_exchange_params_t params = {sizeof(params), OP_TIMING, &other, 1, &other, 1};
        expect(test, sa2a_exchange_create(test->comm, &params, &pair->ex));
        seconds[0] = time_round_trips(test, pair, LATENCY_ROUNDS, 1, LATENCY_LEN);
        seconds[1] =
            time_round_trips(test, pair, BANDWIDTH_ROUNDS, BANDWIDTH_CHUNKS, SAMPLE_MAX_LEN);
        expect(test, sa2a_insert_finished(pair->ex));
        complete(test, pair->ex);
    }
    if (test->rank != pair->from)
        seconds[0] = seconds[1] = 0;
    reduce(test, seconds, 2, SA2A_TYPE_DOUBLE, SA2A_REDUCE_MAX);
}

/* ---- The table ---- */

static void print_heading(const test_t *test)
{
    struct utsname system = {0};
    uname(&system);
    printf("\nSelf-test of sa2a %s on %d rank%s; rank 0 has %s, on Linux %s %s\n\n", sa2a_version(),
           test->size, test->size == 1 ? "" : "s", sa2a_comm_transport_detail(test->comm),
           system.release, system.machine);
    printf("| Memory    | Path     | Result |      Sent | Forwarded |    Timed | Latency, us |     "
           "GB/s |\n"
           "|-----------|----------|--------|----------:|----------:|---------:|------------:|-----"
           "----:|\n");
}

static void print_pair(int width, uint64_t first, const char *joint, uint64_t second)
{
    char text[48];
    snprintf(text, sizeof(text), "%" PRIu64 "%s%" PRIu64, first, joint, second);
    printf(" %*s |", width, text);
}

/* Times a path and prints its row, if this memory has taken it. Returns false if it has failed. */
static bool report_path(test_t *test, int path)
{
    const uint64_t *sent = test->counts[path][FIRST_HOP],
                   *forwarded = test->counts[path][SECOND_HOP];
    if (sent[SENT] + forwarded[SENT] == 0)
        return true;
    bool passed = sent[SOUND] == sent[SENT] && forwarded[SOUND] == forwarded[SENT];
    pair_t pair = choose_pair(test, path);
    double seconds[2] = {0};
    if (pair.from >= 0)
        time_pair(test, &pair, seconds);
    if (test->rank != 0)
        return passed;

    printf("| %-9s | %-8s | %-6s |", memory_names[test->memory], path_names[path],
           passed ? "passed" : "FAILED");
    print_pair(9, sent[SOUND], "/", sent[SENT]);
    print_pair(9, forwarded[SOUND], "/", forwarded[SENT]);
    if (pair.from >= 0) {
        print_pair(8, (uint64_t)pair.from, " to ", (uint64_t)pair.to);
        printf(" %11.2f | %8.2f |\n", seconds[0] / 2 * 1e6,
               BANDWIDTH_CHUNKS * SAMPLE_MAX_LEN / seconds[1] * 1e-9);
    } else {
        printf(" %8s | %11s | %8s |\n", "-", "-", "-");
    }
    cli_flush_output();
    return passed;
}

static void report_missing_gpus(const test_t *test, const char *no_gpu)
{
    sa2a_segment_t *reasons;
    expect(test, sa2a_allgather(test->team, no_gpu, no_gpu != NULL ? strlen(no_gpu) : 0,
                                fail_timeout_ms, &reasons));
    int n_missing = 0, first = 0;
    for (int rank = test->size - 1; rank >= 0; rank--) {
        n_missing += reasons[rank].len > 0;
        first = reasons[rank].len > 0 ? rank : first;
    }
    if (test->rank == 0 && n_missing > 0)
        printf("Not tested: pinned and device memory from %d of %d ranks. On rank %d, %.*s\n",
               n_missing, test->size, first, (int)reasons[first].len,
               (const char *)reasons[first].data);
    free(reasons);
}

static void find_partners(test_t *test, const char *const *paths)
{
    for (int path = 0; path < N_PATHS; path++)
        test->partners[path] = NO_PARTNER;
    for (int step = test->size - 1; step >= 0; step--) {
        int peer = (test->rank + step) % test->size, path = 0;
        while (path < N_PATHS && strcmp(paths[peer], path_names[path]) != 0)
            path++;
        if (path == N_PATHS)
            fail("self-test: the path from rank %d to rank %d is %s", test->rank, peer,
                 paths[peer]);
        test->partners[path] = peer;
    }
}

void selftest_run(sa2a_comm_t *comm, const char *const *paths, const char *no_gpu)
{
    test_t test = {comm, .rank = sa2a_comm_rank(comm), .size = sa2a_comm_size(comm),
                   .has_gpu = no_gpu == NULL};
    find_partners(&test, paths);
    check(sa2a_team_create(comm, NULL, OP_TEAM, &test.team));
    if (test.rank == 0) {
        print_heading(&test);
        cli_flush_output();
    }

    int n_failed = 0;
    for (int memory = 0; memory < N_MEMORIES; memory++) {
        test.memory = (memory_t)memory;
        check_memory(&test);
        for (int path = 0; path < N_PATHS; path++)
            n_failed += !report_path(&test, path);
    }
    if (test.rank == 0)
        printf(
            "\nSent and Forwarded count the chunks that arrived intact. The latency is half the "
            "round trip of %d B.\nGB/s is for %d chunks of %d MiB that no rank writes or reads, so "
            "it has no limit where no byte moves.\n",
            LATENCY_LEN, BANDWIDTH_CHUNKS, SAMPLE_MAX_LEN >> 20);
    report_missing_gpus(&test, no_gpu);
    sa2a_team_destroy(test.team);
    if (test.rank != 0)
        return;
    printf("The self-test %s.\n", n_failed == 0 ? "passed" : "FAILED");
    cli_flush_output();
    if (n_failed > 0)
        fail("self-test: chunks were lost or damaged in %d rows", n_failed);
}
