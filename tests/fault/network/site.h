/* A site: hosts whose network a test lays out with shell scripts, as hosts.h describes. */
#ifndef TEST_FAULT_NETWORK_SITE_H
#define TEST_FAULT_NETWORK_SITE_H

#include "fault/rig/hosts.h"
#include "fault/rig/job.h"

#define SITE_PORT 20000

/* Scripts for a host. The first two give it the address 192.0.2.N or 2001:db8::N. */
#define IPV4 "ip address add 192.0.2.$1/24 dev wire;"
#define IPV6 "ip address add 2001:db8::$1/64 dev wire nodad;"

/* Gives each socket buffers of so many bytes. */
#define BUFFERS(n) \
    "for way in r w; do echo 4096 " #n " " #n " >/proc/sys/net/ipv4/tcp_${way}mem; done;"

/* Left to itself, the kernel would give up a connection within a second. */
#define IMPATIENT "echo 1 >/proc/sys/net/ipv4/tcp_retries2;"

/* A socket holds many megabytes unread, so its window stays open however late the rank reads. */
#define ROOMY "echo 4096 33554432 33554432 >/proc/sys/net/ipv4/tcp_rmem;"

/* An interface `dead` whose cable leads nowhere. */
#define DEAD_END "ip link add dead index 2 up type veth peer name end index 3; ip link set end up;"

/* Hosts 10.0.N.1, each in a subnet of its own, and the script that makes the switch their
 * router. */
#define ROUTED "ip address add 10.0.$1.1/24 dev wire; ip route add 10.0.0.0/8 via 10.0.$1.254;"
#define ROUTER                                                                      \
    "for n in 1 2 3; do ip address add 10.0.$n.254/24 dev switch; done;"            \
    "for file in /proc/sys/net/ipv4/conf/*/send_redirects; do echo 0 >$file; done;" \
    "echo 1 >/proc/sys/net/ipv4/ip_forward;"
#define ROUTER_OFF "echo 0 >/proc/sys/net/ipv4/ip_forward;"
#define ROUTER_ON "echo 1 >/proc/sys/net/ipv4/ip_forward;"

/* Adds a rule to the router's firewall. */
#define RULE(rule) "ip rule add " rule " || exit 77;"

enum { SITE_MAX_HOSTS = 3 };

typedef struct site {
    int n_hosts;                           /* 2 by default */
    const char *hosts;                     /* runs on each host, whose wire has no address yet */
    const char *host[SITE_MAX_HOSTS];      /* runs next, on that host */
    const char *at_switch;                 /* runs once */
    const char *variables[SITE_MAX_HOSTS]; /* NAME=VALUE, for that rank */
    bool manual;
    bool any_port; /* SA2A_TCP_PORTS is not set */
    int deadline_ms;
    void (*body)(rank_t *self); /* site_exchange() by default; `self->arg` is the site */
    const char *expected[3];    /* for the body to look for */
} site_t;

/* Each rank listens at SITE_PORT, unless its variable says otherwise. */
void site_run(site_t site);

/* Skips the test in a build that cannot run UCX. */
void site_need_ucx(void);

/* Runs a round from every rank to every rank. */
void site_exchange(rank_t *self);

/* Connects a blocking socket to an IPv4 address, or returns -1 with errno set. */
int site_connect(const char *ip, int port);

/* Listens at a port, on every IPv4 address of the host. */
int site_listen(int port);

#endif
