/* Untidy networks that need no setting, the settings that choose, and what an error says. */
#include "fault/network/site.h"
#include "fault/rig/sandbox.h"
#include "fault/rig/trial.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define DOCKER \
    "ip link add docker0 index 4 up type bridge; ip address add 172.17.0.1/16 dev docker0;"

/* They come before the wire in the host's list, and are in a subnet that the peer has too. */
#define FORTY_DEAD_ENDS                                                                            \
    DEAD_END "for n in $(seq 40); do echo address add 172.20.$1.$n/16 dev dead; done | ip -batch " \
             "-;"

Test(layouts, the_same_bridge_address_on_every_host)
{
    site_run((site_t){.n_hosts = 3, .hosts = DOCKER IPV4});
}

Test(layouts, forty_addresses_that_lead_nowhere)
{
    site_run((site_t){
        .hosts = FORTY_DEAD_ENDS ROUTED, .at_switch = ROUTER, .deadline_ms = timing_scale(1500)});
}

Test(layouts, routed_hosts)
{
    site_run((site_t){.n_hosts = 3, .hosts = DOCKER ROUTED, .at_switch = ROUTER});
}

Test(layouts, ipv6_alone)
{
    site_run((site_t){.hosts = IPV6});
}

Test(layouts, link_local_addresses_alone)
{
    site_run((site_t){.hosts = "ip address add 169.254.0.$1/16 dev wire"});
    site_run((site_t){.hosts = DEAD_END "ip address add fe80::1:$1/64 dev dead nodad;"
                                        "ip address add fe80::$1/64 dev wire nodad"});
}

static void exchange_with_rank_0(rank_t *self)
{
    peers_t peers = self->rank == 0 ? PEERS(1, 2) : PEERS(0);
    round_run(self->comm, (round_spec_t){.dsts = peers, .srcs = peers, .load = SOME_CHUNKS});
}

Test(layouts, a_mix_of_ipv4_and_ipv6)
{
    site_run((site_t){.n_hosts = 3, .host = {IPV4 IPV6, IPV4, IPV6}, .body = exchange_with_rank_0});
}

Test(layouts, only_one_direction_can_be_dialled)
{
    site_run((site_t){.hosts = ROUTED,
                      .at_switch = ROUTER RULE("to 10.0.1.1 ipproto tcp dport 20000 blackhole")});
    site_run((site_t){.hosts = ROUTED,
                      .at_switch = ROUTER RULE("to 10.0.2.1 ipproto tcp dport 20000 prohibit")});
}

static void exchange_in_one_process(rank_t *self)
{
    pair_t pair;
    CHECK(setenv("SA2A_SHARE", "0", 1) == 0 && unsetenv("SA2A_TCP_PORTS") == 0);
    CHECK_OK(trial_run(&pair, pair_open(&pair)).status);
    site_exchange(self);
}

Test(layouts, no_loopback_interface)
{
    site_run((site_t){.hosts = IPV4 "ip link set lo down", .body = exchange_in_one_process});
    site_run(
        (site_t){.n_hosts = 1, .hosts = "ip link set lo down", .body = exchange_in_one_process});
}

static void exchange_in_a_sandbox(rank_t *self)
{
    sandbox_deny_network();
    exchange_in_one_process(self);
}

Test(layouts, no_network_sockets)
{
    site_run((site_t){.n_hosts = 1, .hosts = IPV4, .body = exchange_in_a_sandbox});
}

static void answer_late(rank_t *self)
{
    rank_barrier(self);
    if (self->rank == 1)
        rank_stop(1);
    else
        timing_sleep_ms(100);
    round_t *round = job_open_with(self, 0, 1 - self->rank, SOME_CHUNKS);
    if (self->rank == 0) {
        CHECK_STATUS(sa2a_wait(round->ex, 1500), SA2A_TIMEOUT);
        rank_resume(1);
    }
    round_complete(round);
}

/* Rank 1 can be reached only at a bridge. Its other address is the switch's too, which refuses. */
Test(layouts, a_refusal_elsewhere_does_not_fail_a_slow_peer)
{
    site_run(
        (site_t){.host = {IPV4 "ip address add 10.9.0.1/24 dev wire", DEAD_END
                          "ip address add 10.9.0.2/24 dev dead; ip link add br0 up type bridge;"
                          "ip link set wire master br0; ip address add 192.0.2.2/24 dev br0;"
                          "echo 1 >/proc/sys/net/ipv4/conf/all/arp_ignore"},
                 .at_switch = "ip address add 10.9.0.2/24 dev switch",
                 .body = answer_late});
}

/* ---- Settings ---- */

static sa2a_status_t create_with(const char *name, const char *value, sa2a_comm_t **comm_p)
{
    sa2a_comm_params_t params = {.struct_size = sizeof(params),
                                 .bootstrap = SA2A_BOOTSTRAP_MANUAL,
                                 .n_ranks = 2,
                                 .settings = &(sa2a_setting_t){name, value},
                                 .n_settings = 1};
    return sa2a_comm_create(&params, comm_p);
}

static bool is_listened_at(const char *ip, int port)
{
    int fd = site_connect(ip, port);
    CHECK(fd >= 0 ? close(fd) == 0 : errno == ECONNREFUSED);
    return fd >= 0;
}

static void choose_interfaces(rank_t *self)
{
    static const char *const ips[] = {"192.0.2.1", "172.17.0.1", "127.0.0.1", "203.0.113.1"};
    static const struct {
        const char *value;
        bool listens[COUNT_OF(ips)];
    } cases[] = {{"auto", {true, true, true, true}},
                 {"wire", {true, false, false, true}},
                 {"^wire", {false, true, true}},
                 {"wire:1", {false, false, false, true}},
                 {"w*,lo", {true, false, true, true}},
                 {"172.16.0.0/12", {false, true, false}},
                 {"192.0.2.1", {true, false, false}},
                 {"2001:db8::/32", {false, false, false}},
                 {"^docker0", {true, false, true, true}},
                 {"0.0.0.0/0, ^192.0.2.0/24", {false, true, true, true}}};
    rank_close(self);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        sa2a_comm_t *comm;
        CHECK_OK(create_with("SA2A_TCP_INTERFACES", cases[i].value, &comm));
        for (size_t k = 0; k < COUNT_OF(ips); k++)
            CHECK_THAT(is_listened_at(ips[k], SITE_PORT) == cases[i].listens[k],
                       "%s is wrong for %s", ips[k], cases[i].value);
        CHECK_OK(sa2a_comm_close(comm, 0));
    }
}

Test(settings, only_the_chosen_interfaces_are_listened_at)
{
    site_run(
        (site_t){.n_hosts = 1,
                 .hosts = DOCKER IPV4 IPV6 "ip address add 203.0.113.1/24 dev wire label wire:1",
                 .body = choose_interfaces});
}

Test(settings, chosen_interfaces_carry_an_exchange)
{
    site_run(
        (site_t){.hosts = DOCKER IPV4 IPV6,
                 .variables = {"SA2A_TCP_INTERFACES=2001:db8::/64", "SA2A_TCP_INTERFACES=^d*"}});
}

static void expect_refusal(const char *name, const char *value)
{
    sa2a_comm_t *comm;
    CHECK_INVALID(create_with(name, value, &comm));
    CHECK_HAS(sa2a_last_error()->text, name);
    CHECK_HAS(sa2a_last_error()->text, value);
}

static void give_bad_values(rank_t *self)
{
    static const char *const ports[] = {"0", "65536", "9-8", "1-", "-1", "1,2", "http"};
    static const char *const interfaces[] = {"^",      ",",  "192.0.2.0/33", "::/129",
                                             "wire/8", "^*", "10.0.0.0/",    "nonesuch"};
    rank_close(self);
    for (size_t i = 0; i < COUNT_OF(ports); i++)
        expect_refusal("SA2A_TCP_PORTS", ports[i]);
    for (size_t i = 0; i < COUNT_OF(interfaces); i++)
        expect_refusal("SA2A_TCP_INTERFACES", interfaces[i]);
    CHECK_HAS(sa2a_last_error()->text, "wire (192.0.2.1)");
}

Test(settings, bad_values_are_refused_by_name)
{
    site_run((site_t){.n_hosts = 1, .hosts = IPV4, .body = give_bad_values});
}

static void fill_the_range(rank_t *self)
{
    static const char range[] = "20000-20002";
    sa2a_comm_t *second, *third;
    int other_program = site_listen(SITE_PORT + 1);
    CHECK_OK(create_with("SA2A_TCP_PORTS", range, &second));
    CHECK(is_listened_at("192.0.2.1", SITE_PORT + 2));
    CHECK_STATUS(create_with("SA2A_TCP_PORTS", range, &third), SA2A_ERR_SYSTEM);
    CHECK_HAS(sa2a_last_error()->text, "SA2A_TCP_PORTS=20000-20002");

    rank_close(self);
    CHECK_OK(create_with("SA2A_TCP_PORTS", range, &third));
    CHECK_OK(sa2a_comm_close(second, 0));
    CHECK_OK(sa2a_comm_close(third, 0));
    close(other_program);
}

Test(settings, a_full_port_range_is_an_error_until_a_port_is_free)
{
    site_run((site_t){.n_hosts = 1, .hosts = IPV4, .body = fill_the_range});
}

/* ---- Errors ---- */

static void fail_to_reach(rank_t *self)
{
    const site_t *site = self->arg;
    if (self->rank != 0)
        return;
    round_t *round = job_open_with(self, 0, 1, SOME_CHUNKS);
    sa2a_error_t error = round_expect_failure(round, SA2A_ERR_PEER, 1);
    round_destroy(round);
    CHECK_HAS(error.text, site->expected[0]);
    CHECK_HAS(error.text, "SA2A_TCP_PORTS or SA2A_TCP_INTERFACES");
    CHECK_THAT(!strstr(error.text, "died") && !strstr(error.text, "dead"), "%s", error.text);
}

static void run_unreached(site_t site, const char *expected)
{
    site.body = fail_to_reach;
    site.deadline_ms = timing_scale(1000);
    site.expected[0] = expected;
    site_run(site);
}

Test(unreached, behind_a_firewall_that_drops)
{
    run_unreached((site_t){.hosts = ROUTED, .at_switch = ROUTER ROUTER_OFF},
                  "10.0.2.1:20000 (no reply)");
}

Test(unreached, behind_a_firewall_that_rejects)
{
    run_unreached((site_t){.hosts = ROUTED, .at_switch = ROUTER RULE("to 10.0.2.1 prohibit")},
                  "10.0.2.1:20000 (No route to host)");
}

Test(unreached, behind_a_firewall_that_a_link_local_address_would_get_around)
{
    run_unreached((site_t){.hosts = IPV4 "ip address add fe80::$1/64 dev wire nodad;"
                                         "ip route add prohibit 192.0.2.$((3 - $1))"},
                  "tried 192.0.2.2:20000 (Permission denied); open");
}

Test(unreached, with_no_route)
{
    run_unreached((site_t){.host = {IPV4, IPV6}}, "[2001:db8::2]:20000 (Network is unreachable)");
}

Test(unreached, with_only_a_loopback_address)
{
    run_unreached((site_t){.host = {IPV4}, .any_port = true}, "offers only loopback addresses");
}

Test(unreached, at_more_addresses_than_an_error_holds)
{
    run_unreached((site_t){.hosts = FORTY_DEAD_ENDS, .variables = {"SA2A_LOG_LEVEL=error"}},
                  "more in the log");
}

/* Virtual machines that were restored from one snapshot have the same boot id, and the same inode
 * for their network namespace. The hosts here share the first anyway, and this fakes the second. */
Test(layouts, hosts_that_are_clones_of_one_machine)
{
    site_run((site_t){.hosts = IPV4 "folder=/proc/$PPID/task/$PPID/ns;"
                                    "mount -t tmpfs none $folder || exit 77; ln -s / $folder/net"});
}
