/* The promise of docs/memory.md, checked against the pages that the kernel has. TEST_SEED gives
 * other draws, and TEST_REPLACEMENTS a longer life. */
#include "fault/rig/descriptors.h"
#include "fault/rig/job.h"
#include "fault/rig/pair.h"
#include "memory/service.h"
#include "support/counters.h"
#include "support/pattern.h"
#include "support/resident.h"

#include <errno.h>
#include <inttypes.h>
#include <malloc.h>
#include <sa2a/plan.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { N_STEPS = 150 };

/* Code, stacks, the heap and a transport's buffers may grow by this much. */
#define OVERHEAD (3 * MIB / 2)

static uint64_t number_from(const char *variable, uint64_t usual)
{
    const char *text = getenv(variable);
    return text != NULL ? strtoull(text, NULL, 10) : usual;
}

/* What the kernel has for this process. A slab's pages count whoever has touched them. */
typedef struct pages {
    size_t own, peers; /* of shared slabs */
    size_t anonymous;
    size_t address_space;
} pages_t;

static size_t in_memory(void *start, size_t len)
{
    size_t page = (size_t)getpagesize(), bytes = 0;
    unsigned char *flags = check_calloc(len / page, 1);
    CHECK(mincore(start, len, flags) == 0 || errno == ENOMEM); /* it has just been unmapped */
    for (size_t i = 0; i < len / page; i++)
        bytes += (flags[i] & 1) * page;
    free(flags);
    return bytes;
}

static pages_t count_pages(void)
{
    pages_t pages = {.anonymous = resident_anonymous_bytes()};
    FILE *maps = fopen("/proc/self/maps", "re");
    CHECK(maps != NULL);
    for (char line[512], mode[8]; fgets(line, sizeof(line), maps) != NULL;) {
        void *start = NULL, *end = NULL;
        if (sscanf(line, "%p-%p %7s", &start, &end, mode) != 3)
            continue;
        size_t len = (size_t)((char *)end - (char *)start);
        pages.address_space += len;
        if (strstr(line, "sa2a-slab") != NULL)
            *(mode[1] == 'w' ? &pages.own : &pages.peers) += in_memory(start, len);
    }
    fclose(maps);
    return pages;
}

static size_t cost_of(holding_t holding)
{
    return holding.bytes + holding.n_chunks * (8 * KIB + 2 * (size_t)getpagesize());
}

typedef struct soak {
    service_t service;
    uint64_t seed, step;
    size_t anonymous_at_start;
    size_t most_live; /* by the test's own count, in either rank */
} soak_t;

static void check_within(const soak_t *soak, const char *what, size_t bytes, size_t bound)
{
    CHECK_THAT(bytes <= bound, "seed %" PRIu64 ", step %" PRIu64 ": %s is %zu bytes, and over %zu",
               soak->seed, soak->step, what, bytes, bound);
}

static void check_promise(soak_t *soak, bool trimmed)
{
    const service_t *service = &soak->service;
    size_t limit = service->own.memory_limit;
    size_t held = cost_of(service->own.holding) + cost_of(service->worker);
    size_t live = held + service->own.holding.round_bytes + service->worker.round_bytes;
    soak->most_live = live > soak->most_live ? live : soak->most_live;

    /* Each bound is for one pool. The service also maps the worker's, and what the dead have
     * left. */
    size_t pool = limit != 0 ? limit + limit / 4 + MIB + held : 2 * soak->most_live + 16 * MIB;
    size_t left_behind = 2 * cost_of(service->own.holding);
    pool = trimmed ? held : pool;

    /* A slab that the pool has dropped is not counted while the progress thread gives it back. */
    AWAIT(count_pages().own <= counters_of(service->own.comm).resident_bytes);
    sa2a_comm_counters_t before = counters_of(service->own.comm);
    pages_t pages = count_pages();
    check_within(soak, "the shared pool", pages.own, pool);
    check_within(soak, "the counted pool", before.resident_bytes, pool + (trimmed ? 0 : 2 * MIB));
    if (trimmed)
        check_within(soak, "what peers' slabs have", pages.peers,
                     left_behind + cost_of(service->worker));
    if (RESIDENT_IS_MEANINGFUL)
        check_within(soak, "the whole", pages.own + pages.peers + pages.anonymous,
                     soak->anonymous_at_start + OVERHEAD + left_behind + 2 * pool);

    /* Between rounds memory only goes, so the counters must lie around the kernel's figures. */
    sa2a_comm_counters_t after = counters_of(service->own.comm);
    CHECK_LE(pages.peers, before.peer_resident_bytes);
    if (pages.own > 0)
        CHECK_LE(after.resident_bytes, pages.own);
    CHECK_LE(after.peer_resident_bytes, pages.peers + left_behind);
}

/* Releases that are on their way would otherwise miss the trim. */
static void settle_and_trim(service_t *service)
{
    AWAIT(counters_after_progress(service->own.comm).lent_bytes <= cost_of(service->worker));
    service_trim(service);
}

static void run_soak(const void *limit)
{
    soak_t soak = {.seed = number_from("TEST_SEED", 1)};
    service_t *service = &soak.service;
    CHECK_EQ(setenv("SA2A_IDLE_TRIM_MS", "3600000", 1), 0); /* or waiting would empty the pool */
    service_start(service, *(const size_t *)limit);
    service_hire(service);
    service_round(service, 0, 4 * KIB, 1);
    soak.anonymous_at_start = resident_anonymous_bytes();
    for (; soak.step < N_STEPS; soak.step++) {
        uint64_t luck = pattern_mix(soak.seed, soak.step), kind = pattern_mix(luck, 1) % 16;
        if (kind < 2) {
            service_end_worker(service, (ending_t)(luck % N_ENDINGS));
            check_promise(&soak, false);
            service_hire(service);
        }
        size_t most = kind == 2 ? 12 * MIB : 4 * KIB << luck % 9;
        service_round(service, luck, most, 1 + pattern_mix(luck, 2) % 40);
        check_promise(&soak, false);
        if (pattern_mix(luck, 3) % 4 == 0) {
            settle_and_trim(service);
            check_promise(&soak, true);
        }
    }
    service_end_worker(service, WORKER_CLOSES);
    service_stop(service);
    pages_t pages = count_pages();
    CHECK_EQ(pages.own + pages.peers, 0);
}

Test(soak, the_promise_holds_at_every_step)
{
    job_run_alone(run_soak, &(size_t){0});
}

Test(soak, the_promise_holds_at_every_step_under_a_limit)
{
    job_run_alone(run_soak, &(size_t){2 * MIB});
}

typedef struct footprint {
    size_t heap, address_space, pages;
    int n_descriptors;
} footprint_t;

/* The service keeps a buffer throughout, so that its slab is never simply dropped. */
static footprint_t replace(service_t *service, uint64_t n_times)
{
    for (uint64_t i = 0; i < n_times; i++) {
        service_hire(service);
        service_round(service, n_times - i, 64 * KIB, 1);
        service_end_worker(service, (ending_t)(i % N_ENDINGS));
    }

    /* If both ranks dialled, the listener may still have the spare connection. It sees the end of
     * that when descriptors are next served, which is at most once a millisecond. */
    for (int i = 0; i < 3; i++) {
        timing_sleep_ms(2);
        CHECK_OK(sa2a_comm_progress(service->own.comm));
    }
    CHECK_OK(sa2a_comm_trim(service->own.comm));
    pages_t pages = count_pages();
    return (footprint_t){mallinfo2().uordblks, pages.address_space, pages.own + pages.peers,
                         descriptors_count().n_open};
}

static void run_replacements(const void *arg)
{
    (void)arg;
    service_t service;
    sa2a_buffer_t *buffer = NULL;
    service_start(&service, 0);
    CHECK_OK(sa2a_buffer_alloc(service.own.comm, 64, &buffer));
    uint64_t n_times = number_from("TEST_REPLACEMENTS", 150);
    footprint_t early = replace(&service, 15), late = replace(&service, n_times);
    CHECK_EQ(late.n_descriptors, early.n_descriptors);
    CHECK_LE(late.pages, early.pages);
    if (RESIDENT_IS_MEANINGFUL) {
        CHECK_LE(late.heap, early.heap + 32 * KIB);
        CHECK_LE(late.address_space, early.address_space + MIB);
    }
    CHECK_LE((15 + n_times) * 32 * KIB, counters_with(service.own.comm, 1).bytes_sent);
    sa2a_buffer_release(buffer);
    service_stop(&service);
}

Test(soak, replacements_leave_memory_descriptors_and_address_space_flat)
{
    job_run_alone(run_replacements, NULL);
}

/* A plan that pointed to a freed endpoint would fail an assertion here, or AddressSanitizer. */
static void outlive_replacements(const void *arg)
{
    (void)arg;
    pair_t pair;
    sa2a_plan_t *plans[2];
    CHECK_OK(pair_open(&pair));
    for (int rank = 0; rank < 2; rank++) {
        int peer = 1 - rank;
        sa2a_plan_params_t params = {sizeof(params),         .dsts = &peer, .n_dsts = 1,
                                     .lens = &(size_t){KIB}, .srcs = &peer, .n_srcs = 1};
        CHECK_OK(sa2a_plan_create(pair.comms[rank], &params, &plans[rank]));
    }
    AWAIT((sa2a_plan_wait(plans[0], 0) == SA2A_OK) + (sa2a_plan_wait(plans[1], 0) == SA2A_OK) == 2);
    CHECK_OK(sa2a_comm_fail_peer(pair.comms[0], 1, NULL));
    sa2a_plan_destroy(plans[1]);

    for (int i = 0; i < 3; i++) {
        sa2a_comm_params_t params = {sizeof(params), SA2A_BOOTSTRAP_MANUAL, 1, 2};
        const void *address = NULL;
        size_t len = 0;
        CHECK(sa2a_comm_close(pair.comms[1], 0) >= SA2A_OK);
        CHECK_OK(sa2a_comm_create(&params, &pair.comms[1]));
        CHECK_OK(sa2a_comm_address(pair.comms[1], &address, &len));
        CHECK_OK(sa2a_comm_set_peer(pair.comms[0], 1, address, len));
        CHECK_OK(sa2a_comm_fail_peer(pair.comms[0], 1, NULL));
    }
    CHECK(sa2a_plan_start(plans[0]) == SA2A_ERR_PEER ||
          sa2a_plan_wait(plans[0], PATIENCE) == SA2A_ERR_PEER);
    sa2a_plan_destroy(plans[0]);
    pair_close(&pair);
}

Test(soak, a_plan_outlives_many_replacements_of_its_peer)
{
    job_run_alone(outlive_replacements, NULL);
}
