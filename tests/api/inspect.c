/* The counters as JSON, and the placement. */
#include "api/environment.h"
#include "api/loopback.h"
#include "support/counters.h"

#include <dirent.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

TestSuite(inspect, .init = environment_clear, .fini = loopback_end);

/* Valid until the next call. */
static const char *json_of(int rank)
{
    static char *latest;
    free(latest);
    loopback_settle();
    CHECK_OK(sa2a_comm_counters_json(loopback_comms[rank], &latest));
    return latest;
}

/* The number at the first `key` from `json` on. */
static uint64_t number_at(const char *json, const char *key)
{
    char quoted[64];
    snprintf(quoted, sizeof(quoted), "\"%s\":", key);
    const char *at = strstr(json, quoted);
    CHECK_THAT(at != NULL, "no %s in %s", quoted, json);
    return strtoull(at + strlen(quoted), NULL, 10);
}

Test(inspect, the_json_of_an_idle_rank_has_every_counter)
{
    loopback_start(2);
    const char *json = json_of(1);
    cr_assert_str_eq(
        json, "{\"rank\":1,\"n_ranks\":2,\"transport\":\"loopback\","
              "\"transport_detail\":\"loopback\",\"pool_bytes\":0,\"pool_bytes_peak\":0,"
              "\"used_bytes\":0,\"used_bytes_peak\":0,\"lent_bytes\":0,\"lent_bytes_peak\":0,"
              "\"held_bytes\":0,\"held_bytes_peak\":0,\"stalls\":0,\"stall_ns\":0,"
              "\"device_pool_bytes\":0,\"device_pool_bytes_peak\":0,\"device_used_bytes\":0,"
              "\"device_used_bytes_peak\":0,\"resident_bytes\":0,\"peer_pool_bytes\":0,"
              "\"peer_resident_bytes\":0,\"chunks_sent\":0,\"chunks_received\":0,"
              "\"bytes_sent\":0,\"bytes_received\":0,\"messages_sent\":0,\"messages_received\":0,"
              "\"bytes_inline\":0,\"bytes_shared\":0,\"bytes_transport\":0,\"mappings_refused\":0,"
              "\"bytes_staged\":0,\"bytes_copied\":0,\"chunks_routed\":0,\"peers\":[]}");
}

Test(inspect, the_json_has_each_peer_in_rank_order_and_their_sum)
{
    static const char payload[64 * KIB];
    loopback_start(4);
    sa2a_exchange_t *ex = loopback_open(0, PLAIN, PEERS(3, 1), NOBODY);
    for (int i = 0; i < 5; i++)
        CHECK_OK(sa2a_insert(ex, i < 2 ? 1 : 3, NULL, 0, payload, sizeof(payload)));

    const char *json = json_of(0);
    const char *first =
        strstr(json, "\"peers\":[{\"rank\":1,\"path\":\"shared\",\"failure\":null,");
    const char *second = strstr(json, "\"chunks_routed\":0},{\"rank\":3,");
    CHECK_THAT(first != NULL && second != NULL && strstr(json, "\"rank\":2") == NULL, "%s", json);
    CHECK_EQ(number_at(json, "chunks_sent"), 5);
    CHECK_EQ(number_at(first, "chunks_sent"), 2);
    CHECK_EQ(number_at(second, "chunks_sent"), 3);
    CHECK_EQ(number_at(second, "bytes_shared"), counters_with(loopback_comms[0], 3).bytes_shared);
    CHECK_LE(5 * sizeof(payload), number_at(json, "lent_bytes"));
    cr_assert_str_eq(json + strlen(json) - 3, "}]}");
}

#define BAD "\\ufffd"

Test(inspect, any_text_stays_text_in_the_json)
{
    const struct {
        const char *reason, *written;
    } cases[] = {
        {"\",\"x\":\"\\", "\\\",\\\"x\\\":\\\"\\\\"},
        {"%s\t%n", "%s?%n"},
        {"\xc3\xa9 \xe2\x82\xac \xf0\x9f\x98\x80", "\xc3\xa9 \xe2\x82\xac \xf0\x9f\x98\x80"},
        {"stray \x80\xff", "stray " BAD BAD},
        {"overlong \xc0\xaf\xe0\x9f\xbf", "overlong " BAD BAD BAD BAD BAD},
        {"surrogate \xed\xa0\x80", "surrogate " BAD BAD BAD},
        {"too high \xf4\x90\x80\x80", "too high " BAD BAD BAD BAD},
        {"cut \xe2\x82\"", "cut " BAD BAD "\\\""},
        {"cut \xf0\x9f", "cut " BAD BAD}};
    loopback_start(1 + COUNT_OF(cases));
    for (int i = 0; i < (int)COUNT_OF(cases); i++) {
        char expected[256];
        snprintf(expected, sizeof(expected),
                 "\"failure\":\"rank %d was declared failed by rank 0: %s\",\"chunks_sent\"", i + 1,
                 cases[i].written);
        CHECK_OK(sa2a_comm_fail_peer(loopback_comms[0], i + 1, cases[i].reason));
        CHECK_HAS(json_of(0), expected);
    }
}

static void expect_placement(sa2a_progress_t progress, const char *expected)
{
    sa2a_comm_params_t params = {.struct_size = sizeof(params), .progress = progress};
    sa2a_comm_t *comm = NULL;
    char *text = NULL;
    CHECK_OK(sa2a_comm_create_loopback(&params, 1, &comm));
    CHECK_OK(sa2a_comm_placement(comm, &text));
    CHECK_HAS(text, TEST_HAVE_HWLOC ? expected : "built without hwloc");
    free(text);
    CHECK_OK(sa2a_comm_close(comm, PATIENCE));
}

Test(inspect, the_placement_follows_the_binding)
{
    /* hwloc takes a process's binding from all its threads, and Criterion has one of its own. */
    int cpu = sched_getcpu();
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET((size_t)cpu, &one);
    DIR *threads = opendir("/proc/self/task");
    CHECK(threads != NULL);
    for (const struct dirent *entry; (entry = readdir(threads)) != NULL;)
        CHECK_EQ(sched_setaffinity((pid_t)strtol(entry->d_name, NULL, 10), sizeof(one), &one), 0);
    closedir(threads);

    char expected[128];
    snprintf(expected, sizeof(expected), "process on CPUs %d; no progress thread; memory", cpu);
    expect_placement(SA2A_PROGRESS_CALLER, expected);
    snprintf(expected, sizeof(expected), "process on CPUs %d; progress thread on CPUs %d; memory",
             cpu, cpu);
    expect_placement(SA2A_PROGRESS_THREAD, expected);
}
