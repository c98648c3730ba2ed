/* Outages that pass, connections that are lost for good, and links that are slow. */
#include "fault/network/site.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#define DEADLINE_MS timing_scale(4000)
#define OUTAGE_MS (DEADLINE_MS * 3 / 4)

/* Limits what reaches rank 0. The switch has that port only once the host has moved in. */
#define THROTTLE(rate) THROTTLE_TO("port0", rate)
#define THROTTLE_TO(port, rate) \
    "tc qdisc add dev " port " root tbf rate " rate " burst 32k latency 50ms || exit 77;"

static const load_t LARGE = {.n_chunks = 1, .len = 8 * MIB};

/* In rank 0, during an outage. Checks that the round neither completes nor fails in it. */
static void wait_until(round_t *round, int64_t end_ms)
{
    int64_t left_ms = end_ms - timing_now_ms();
    CHECK_STATUS(sa2a_wait(round->ex, left_ms > 0 ? (int)left_ms : 0), SA2A_TIMEOUT);
}

/* Rank 0 runs `cut`, and `mend` when the outage is over. `round` cannot complete in between. */
static void sit_out(rank_t *self, round_t *round, const char *cut, const char *mend)
{
    rank_barrier(self);
    int64_t end_ms = timing_now_ms() + OUTAGE_MS;
    if (self->rank == 0)
        hosts_script_at_switch(cut);
    rank_barrier(self);
    if (round == NULL) {
        round = job_open_with(self, 0, 1 - self->rank, (load_t){.n_chunks = 3, .len = KIB});
        round_send(round);
    }
    if (self->rank == 0) {
        wait_until(round, end_ms);
        hosts_script_at_switch(mend);
    }
    round_complete(round);
    site_exchange(self);
}

static void run_routed(const char *hosts, void (*body)(rank_t *self))
{
    site_run(
        (site_t){.hosts = hosts, .at_switch = ROUTER, .deadline_ms = DEADLINE_MS, .body = body});
}

static void run_outage(void (*body)(rank_t *self))
{
    run_routed(IMPATIENT ROOMY ROUTED, body);
}

static void drop_at_first_contact(rank_t *self)
{
    sit_out(self, NULL, ROUTER_OFF, ROUTER_ON);
}

Test(outages, at_first_contact)
{
    run_outage(drop_at_first_contact);
}

/* Rank 0 dials. The two are stopped in turn, so that the way back is cut after the greeting: rank 1
 * accepts the hello, and rank 0 does not learn of that. */
static void drop_in_mid_handshake(rank_t *self)
{
    atomic_bool *dialled = self->shared;
    round_t *round = NULL;
    rank_barrier(self);
    int64_t end_ms = timing_now_ms() + OUTAGE_MS;
    if (self->rank == 0) {
        rank_stop(1);
        round = job_open_with(self, 0, 1, SOME_CHUNKS);
        round_send(round);
        CHECK_STATUS(sa2a_wait(round->ex, 20), SA2A_TIMEOUT);
        hosts_script("until ss -t | grep -q ESTAB; do sleep 0.01; done");
        *dialled = true;
        wait_until(round, end_ms);
    } else if (self->rank == 1) {
        hosts_script("until ss -ti | grep -q bytes_acked; do sleep 0.01; done");
        hosts_script_at_switch(RULE("pref 9 iif switch to 10.0.1.1 blackhole"));
        rank_resume(0);
    } else {
        AWAIT(*dialled);
        rank_stop(0);
        rank_resume(1);
    }
    rank_barrier(self);
    if (self->rank == 2)
        hosts_script_at_switch("ip rule del pref 9");
    else
        round_complete(round != NULL ? round : job_open_with(self, 0, 0, SOME_CHUNKS));
}

Test(outages, in_mid_handshake)
{
    site_run((site_t){.n_hosts = 3,
                      .hosts = IMPATIENT ROOMY ROUTED,
                      .at_switch = ROUTER,
                      .deadline_ms = DEADLINE_MS,
                      .body = drop_in_mid_handshake});
}

static void drop_while_idle(rank_t *self)
{
    site_exchange(self);
    round_t *round = job_open_with(self, 0, 1 - self->rank, SOME_CHUNKS);
    sit_out(self, round, ROUTER_OFF, ROUTER_ON);
}

Test(outages, while_idle)
{
    run_outage(drop_while_idle);
}

static void drop_in_mid_chunk(rank_t *self)
{
    site_exchange(self);
    if (self->rank == 0)
        hosts_script_at_switch(THROTTLE("2mbit"));
    rank_barrier(self);
    round_t *round = job_open_with(self, 0, 1 - self->rank, LARGE);
    round_send(round);
    if (self->rank == 0)
        CHECK_STATUS(sa2a_wait(round->ex, 200), SA2A_TIMEOUT);
    sit_out(self, round, ROUTER_OFF "tc qdisc del dev port0 root", ROUTER_ON);
}

Test(outages, in_mid_chunk)
{
    run_outage(drop_in_mid_chunk);
}

static void drop_later(rank_t *self)
{
    site_exchange(self);
    drop_at_first_contact(self);
}

/* Unless it can be told otherwise, the kernel repeats a packet after 2.4 s, in the outage, and next
 * after 7.2 s. That is over a whole deadline after the outage has ended. */
Test(outages, where_the_kernel_is_slow_to_repeat)
{
    site_run((site_t){.hosts = ROUTED "echo 0 >/proc/sys/net/ipv4/tcp_early_retrans;"
                                      "ip route change 10.0.0.0/8 via 10.0.$1.254 rto_min 2400ms",
                      .at_switch = ROUTER,
                      .deadline_ms = DEADLINE_MS,
                      .body = drop_later});
}

static void reject_at_first_contact(rank_t *self)
{
    sit_out(self, NULL, RULE("pref 9 iif switch to 10.0.0.0/8 prohibit"), "ip rule del pref 9");
}

Test(outages, a_firewall_rejects_at_first_contact)
{
    run_outage(reject_at_first_contact);
}

static void reject_later(rank_t *self)
{
    site_exchange(self);
    reject_at_first_contact(self);
}

Test(outages, a_firewall_rejects_an_open_connection)
{
    run_outage(reject_later);
}

/* ---- Behind a closed window ---- */

/* The sockets of both ends together hold far less than a LARGE chunk. */
#define CRAMPED BUFFERS(1048576)

/* Rank 0 fills the socket of rank 1, which is stopped for that long, and then cuts the network. */
static round_t *close_the_window_and_cut(rank_t *self)
{
    round_t *round = job_open_edge(self, 0, 0, 1, LARGE);
    rank_barrier(self);
    if (self->rank == 0) {
        rank_stop(1);
        round_send(round);
        CHECK_STATUS(sa2a_wait(round->ex, 50), SA2A_TIMEOUT);
        hosts_script("while ss -ti | grep -q snd_wnd; do sleep 0.01; done");
        hosts_script_at_switch(ROUTER_OFF);
        job_mark_fault(self);
        rank_resume(1);
    }
    return round;
}

static void sit_out_behind_a_closed_window(rank_t *self)
{
    int64_t end_ms = timing_now_ms() + OUTAGE_MS;
    round_t *round = close_the_window_and_cut(self);
    if (self->rank == 0) {
        wait_until(round, end_ms);
        hosts_script_at_switch(ROUTER_ON);
    }
    round_complete(round);
}

static void drop_behind_a_closed_window(rank_t *self)
{
    site_exchange(self);
    sit_out_behind_a_closed_window(self);
}

Test(outages, behind_a_closed_window)
{
    run_routed(CRAMPED ROUTED, drop_behind_a_closed_window);
}

/* A kernel that is short of memory drops what it had promised to take, and closes the window. */
static void drop_behind_a_withdrawn_window(rank_t *self)
{
    site_exchange(self);
    for (int fd = 0; self->rank == 1 && fd < 256; fd++) {
        int protocol = 0;
        getsockopt(fd, SOL_SOCKET, SO_PROTOCOL, &protocol, &(socklen_t){sizeof(protocol)});
        if (protocol == IPPROTO_TCP)
            CHECK_EQ(setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &(int){64 * KIB}, sizeof(int)), 0);
    }
    sit_out_behind_a_closed_window(self);
}

Test(outages, behind_a_withdrawn_window)
{
    run_routed(CRAMPED ROUTED, drop_behind_a_withdrawn_window);
}

/* ---- The kernel gives the connection up ---- */

static void outlast_the_kernel(rank_t *self)
{
    drop_behind_a_closed_window(self);
    site_exchange(self);
}

/* Rank 1 has a patient kernel, and learns of the loss by a reset. */
static void run_with_an_impatient_sender(int deadline_ms, void (*body)(rank_t *self))
{
    site_run((site_t){.hosts = CRAMPED ROUTED,
                      .host[0] = IMPATIENT,
                      .at_switch = ROUTER,
                      .deadline_ms = deadline_ms,
                      .body = body});
}

Test(outages, that_outlast_the_kernel_behind_a_closed_window)
{
    run_with_an_impatient_sender(DEADLINE_MS, outlast_the_kernel);
}

/* Each host runs `cut`, and `mend` when the outage is over. Its kernel cannot send meanwhile. */
static void outlast_both_kernels(rank_t *self, const char *cut, const char *mend)
{
    site_exchange(self);
    rank_barrier(self);
    hosts_script(IMPATIENT "while ss -ti | grep -q unacked; do sleep 0.01; done");
    rank_barrier(self);
    hosts_script(cut);
    int64_t end_ms = timing_now_ms() + OUTAGE_MS;
    rank_barrier(self);
    round_t *round = job_open_with(self, 0, 1 - self->rank, LARGE);
    round_send(round);
    wait_until(round, end_ms);
    hosts_script(mend);
    round_complete(round);
}

static void lose_the_route(rank_t *self)
{
    outlast_both_kernels(self, "ip route del 10.0.0.0/8",
                         "ip route add 10.0.0.0/8 via 10.0.$1.254");
}

Test(outages, that_outlast_both_kernels_with_no_route)
{
    run_routed(ROUTED, lose_the_route);
}

static void jam_the_queue(rank_t *self)
{
    outlast_both_kernels(self, "tc qdisc add dev wire root pfifo limit 0 || exit 77",
                         "tc qdisc del dev wire root");
}

Test(outages, that_outlast_both_kernels_with_transmit_queues_that_refuse_all)
{
    run_routed(ROUTED, jam_the_queue);
}

static bool is_sending(int fd)
{
    struct tcp_info info;
    return getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof(info)}) == 0 &&
           info.tcpi_state == TCP_ESTABLISHED && info.tcpi_unacked > 0;
}

/* Has the kernel give up the connection on which this rank is sending, at its first loss. */
static void give_up_at_once(round_t *round)
{
    int fd = 0;
    for (; !is_sending(fd); fd = (fd + 1) % 256)
        CHECK(!round_step(round));
    CHECK_EQ(setsockopt(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, &(int){1}, sizeof(int)), 0);
    hosts_script_at_switch(ROUTER_OFF);
    while (is_sending(fd))
        CHECK(!round_step(round));
    hosts_script_at_switch(ROUTER_ON);
}

static void break_again_and_again(rank_t *self)
{
    site_exchange(self);
    for (int i = 0; i < 4; i++) {
        if (self->rank == 0)
            hosts_script_at_switch(THROTTLE("2mbit") THROTTLE_TO("port1", "2mbit"));
        rank_barrier(self);
        load_t load = {.round = (unsigned)i, .n_chunks = 200, .len = 64 * KIB, .ragged = true};
        round_t *round = job_open_with(self, 0, 1 - self->rank, load);
        if (self->rank == i % 2) {
            give_up_at_once(round);
            hosts_script_at_switch("tc qdisc del dev port0 root; tc qdisc del dev port1 root");
        }
        round_complete(round);
        rank_barrier(self);
    }
}

Test(outages, each_end_can_lose_its_connection_again_and_again)
{
    site_run(
        (site_t){.hosts = IMPATIENT ROUTED, .at_switch = ROUTER, .body = break_again_and_again});
}

/* Rank 1 dies with unread bytes, so its host resets the connection. */
static void die_with_a_reset(rank_t *self, const char *firewall, int limit_ms, const char *words)
{
    site_exchange(self);
    round_t *round = job_open_edge(self, 0, 0, 1, LARGE);
    rank_barrier(self);
    while (self->rank == 1)
        pause();
    rank_stop(1);
    round_send(round);
    CHECK_STATUS(sa2a_wait(round->ex, 50), SA2A_TIMEOUT);
    hosts_script(firewall);
    job_kill(self, 1);
    sa2a_error_t error = job_expect_loss(self, round, 1, limit_ms);
    CHECK_HAS(error.text, words);
}

/* Each host also offers an address that leads nowhere. */
static void run_with_a_long_deadline(void (*body)(rank_t *self))
{
    site_run((site_t){.hosts = CRAMPED ROUTED DEAD_END "ip address add 198.51.100.$1/24 dev dead",
                      .at_switch = ROUTER,
                      .deadline_ms = 600000,
                      .body = body});
}

static void die_in_the_open(rank_t *self)
{
    die_with_a_reset(self, "true", NOTICE_MS, "has died");
}

Test(outages, a_death_is_known_at_once_however_long_the_deadline)
{
    run_with_a_long_deadline(die_in_the_open);
}

static void die_out_of_reach(rank_t *self)
{
    die_with_a_reset(self, "ip route del 10.0.0.0/8", 2 * DEADLINE_MS + NOTICE_MS,
                     "tried 10.0.2.1:20000 (Network is unreachable)");
}

Test(patience, a_reset_from_a_rank_that_cannot_be_dialled_is_a_silence_and_no_death)
{
    site_run((site_t){.hosts = CRAMPED ROUTED,
                      .at_switch = ROUTER,
                      .deadline_ms = 2 * DEADLINE_MS,
                      .body = die_out_of_reach});
}

/* Rank 1 has ended. A socket in its place takes the first attempt, and then listens no more. */
static void leave_an_attempt_connected_to_nothing(rank_t *self)
{
    int listener = -1;
    if (self->rank == 1) {
        CHECK_OK(sa2a_comm_close(self->comm, 0));
        listener = site_listen(SITE_PORT);
    }
    rank_barrier_idle(self);
    if (self->rank == 1) {
        CHECK(accept(listener, NULL, NULL) >= 0);
        job_mark_fault(self);
        close(listener);
        pause();
    }
    job_expect_loss(self, job_open_with(self, 0, 1, SOME_CHUNKS), 1, NOTICE_MS);
    rank_kill(1);
}

Test(outages, an_attempt_that_is_connected_to_nothing_does_not_hide_a_death)
{
    site_run((site_t){.hosts = IPV4, .body = leave_an_attempt_connected_to_nothing});
}

/* Rank 0's kernel gives up, and then resets rank 1's connection while rank 0 is stopped. */
static void stop_after_a_reset(rank_t *self)
{
    site_exchange(self);
    round_t *round = close_the_window_and_cut(self);
    if (self->rank == 0)
        hosts_script("while ss -t | grep -q ESTAB; do sleep 0.01; done");
    rank_barrier(self);
    round_t *reply = job_open_edge(self, 1, 1, 0, SOME_CHUNKS);
    if (self->rank == 1) {
        rank_stop(0);
        hosts_script_at_switch(ROUTER_ON);
        round_send(reply);
        round_send(round);
        CHECK_STATUS(sa2a_wait(round->ex, 7000), SA2A_TIMEOUT);
        rank_resume(0);
    }
    round_complete(reply);
    round_complete(round);
}

Test(patience, a_rank_that_is_stopped_after_a_reset_has_not_died)
{
    run_with_an_impatient_sender(600000, stop_after_a_reset);
}

static void replace_a_live_rank(rank_t *self)
{
    rank_meet(self, 1 - self->rank);
    site_exchange(self);
    round_t *round = job_open_edge(self, 0, 0, 1, LARGE);
    rank_barrier(self);
    if (self->rank == 1) {
        round_send(round);
        CHECK_HAS(job_expect_loss(self, round, 0, NOTICE_MS).text, "dropped the connection");
        rank_barrier(self);
        return;
    }
    sa2a_comm_params_t params = {
        .struct_size = sizeof(params), .bootstrap = SA2A_BOOTSTRAP_MANUAL, .rank = 1, .n_ranks = 2};
    sa2a_comm_t *replacement;
    const void *address;
    size_t len;
    CHECK_OK(sa2a_comm_create(&params, &replacement));
    CHECK_OK(sa2a_comm_address(replacement, &address, &len));
    rank_stop(1);
    CHECK_OK(sa2a_comm_fail_peer(self->comm, 1, "it is stuck"));
    CHECK_OK(sa2a_comm_set_peer(self->comm, 1, address, len));
    job_mark_fault(self);
    rank_resume(1);
    round_destroy(round);
    rank_barrier(self);
    sa2a_comm_close(replacement, 0);
}

Test(outages, a_rank_learns_at_once_that_it_was_replaced_however_long_the_deadline)
{
    site_run((site_t){.hosts = IPV4,
                      .manual = true,
                      .any_port = true,
                      .deadline_ms = 600000,
                      .body = replace_a_live_rank});
}

/* ---- Lost for good ---- */

static void drop_large_packets(rank_t *self)
{
    site_exchange(self);
    rank_barrier(self);
    if (self->rank == 0) {
        hosts_script(
            "while ss -ti | grep -q unacked; do sleep 0.01; done;"
            "tc qdisc add dev wire root tbf rate 100mbit burst 400 limit 100000 || exit 77");
        job_mark_fault(self);
    }
    rank_barrier(self);
    round_t *round = job_open_edge(self, 0, 0, 1, LARGE);
    round_send(round);
    job_expect_loss(self, round, 1 - self->rank, 3 * DEADLINE_MS);
}

/* Each new connection opens, and carries nothing. */
Test(outages, a_stream_that_keeps_resuming_in_vain_fails_within_three_deadlines)
{
    site_run(
        (site_t){.hosts = IMPATIENT IPV4, .deadline_ms = DEADLINE_MS, .body = drop_large_packets});
}

#define DIAL_FROM(ports) "echo " ports " >/proc/sys/net/ipv4/ip_local_port_range;"

static void lose_the_connection(rank_t *self)
{
    const site_t *site = self->arg;
    site_exchange(self);
    hosts_script(DIAL_FROM("40000 40999"));
    rank_barrier(self);
    if (self->rank == 0) {
        hosts_script_at_switch(RULE("ipproto tcp sport 30000-30999 blackhole")
                                   RULE("ipproto tcp dport 30000-30999 blackhole"));
        job_mark_fault(self);
    }
    rank_barrier(self);
    round_t *round = job_open_with(self, 0, 1 - self->rank, SOME_CHUNKS);
    sa2a_error_t error = job_expect_loss(self, round, 1 - self->rank, 2 * site->deadline_ms);
    CHECK_HAS(error.text, "it is running, but the network drops its open connection with 10.0.");
    CHECK_HAS(error.text, "SA2A_TCP_INTERFACES");
}

/* New connections get through, as after a firewall has forgotten the old one. */
Test(outages, a_connection_that_is_lost_for_good_fails_within_twice_the_deadline)
{
    site_run((site_t){.hosts = ROUTED DIAL_FROM("30000 30999"),
                      .at_switch = ROUTER,
                      .deadline_ms = DEADLINE_MS,
                      .body = lose_the_connection});
}

/* Rank 1's interface is down as the ranks are created, and for longer than a refusal is doubted. */
static void come_up_late(rank_t *self)
{
    if (self->rank == 1) {
        timing_sleep_ms(800);
        hosts_script("ip link set wire up");
    }
    round_complete(job_open_edge(self, 0, 0, 1, SOME_CHUNKS));
}

Test(outages, an_interface_that_comes_up_late_is_used)
{
    site_run((site_t){
        .hosts = IPV4, .host[1] = "ip link set wire down", .any_port = true, .body = come_up_late});
}

static void lose_the_first_arp_requests(rank_t *self)
{
    rank_barrier(self);
    round_t *round = job_open_with(self, 0, 1 - self->rank, SOME_CHUNKS);
    round_send(round);
    CHECK_STATUS(sa2a_wait(round->ex, 100), SA2A_TIMEOUT);
    if (self->rank == 0)
        hosts_script_at_switch("tc qdisc del dev port0 root; tc qdisc del dev port1 root");
    round_complete(round);
}

Test(outages, at_first_contact_with_a_deadline_that_is_shorter_than_arp_takes)
{
    site_run((site_t){
        .hosts = IPV4,
        .at_switch = "for n in 0 1; do until ip link show port$n; do sleep 0.01; done;"
                     "tc qdisc add dev port$n root pfifo limit 0 || exit 77; done >/dev/null 2>&1",
        .deadline_ms = timing_scale(1000),
        .body = lose_the_first_arp_requests});
}

/* ---- Congestion ---- */

/* A short edge is written inside the call that ends it, and the socket takes only a part of one. */
static void end_edges_into_a_full_socket(rank_t *self)
{
    round_t *rounds[12];
    site_exchange(self);
    rank_barrier(self);
    if (self->rank == 0)
        rank_stop(1);
    for (size_t i = 0; i < COUNT_OF(rounds); i++) {
        load_t load = {.n_chunks = 1, .len = 50 * KIB, .way = WAY_WRITER};
        rounds[i] = job_open_edge(self, 1 + i, 0, 1, load);
        round_send(rounds[i]);
    }
    if (self->rank == 0)
        rank_resume(1);
    for (size_t i = 0; i < COUNT_OF(rounds); i++)
        round_complete(rounds[i]);
}

Test(outages, short_edges_wait_for_a_full_socket)
{
    site_run((site_t){.hosts = BUFFERS(16384) IPV4, .body = end_edges_into_a_full_socket});
}

/* The chunk takes over twice the deadline, and so does any heartbeat that is sent behind it. */
static void send_through_a_narrow_link(rank_t *self)
{
    site_exchange(self);
    if (self->rank == 0)
        hosts_script_at_switch(THROTTLE("4mbit"));
    rank_barrier(self);
    round_t *round = job_open_edge(self, 0, 1, 0, (load_t){.n_chunks = 1, .len = 2 * MIB});
    round_complete(round);
}

static void run_congested(const char *variable)
{
    site_run((site_t){.hosts = IPV4,
                      .variables = {variable, variable},
                      .deadline_ms = timing_scale(2000),
                      .body = send_through_a_narrow_link});
}

Test(outages, congestion_is_no_death_on_tcp)
{
    run_congested("SA2A_TRANSPORT=tcp");
}

Test(outages, congestion_is_no_death_on_ucx, .init = site_need_ucx)
{
    run_congested("SA2A_TRANSPORT=ucx");
}

Test(outages, congestion_is_no_death_where_the_receiver_has_a_longer_deadline)
{
    char senders[64];
    snprintf(senders, sizeof(senders), "SA2A_PEER_TIMEOUT_MS=%d", timing_scale(1500));
    site_run((site_t){.hosts = IPV4,
                      .variables = {"SA2A_PEER_TIMEOUT_MS=600000", senders},
                      .body = send_through_a_narrow_link});
}

/* The queue takes a whole deadline to drain, so a packet that it drops is missing for longer. */
static void send_through_a_long_queue(rank_t *self)
{
    site_exchange(self);
    if (self->rank == 0)
        hosts_script_at_switch(
            "tc qdisc add dev port0 root tbf rate 256kbit burst 64k latency 50ms || exit 77");
    rank_barrier(self);
    round_complete(job_open_edge(self, 0, 1, 0, (load_t){.n_chunks = 1, .len = 384 * KIB}));
}

Test(patience, packets_that_come_out_of_order_show_life)
{
    site_run((site_t){.hosts = IPV4 "ip link set wire gso_max_segs 1",
                      .deadline_ms = timing_scale(2000),
                      .body = send_through_a_long_queue});
}
