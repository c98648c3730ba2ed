#include "comm/tcp/interfaces.h"

#include "util/error.h"
#include "util/system.h"
#include "util/text.h"

#include <arpa/inet.h>
#include <fnmatch.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>

enum { IP_BITS = 128, IPV4_BITS = 32, IPV4_OFFSET = 12 };

/* ---- Addresses ---- */

static struct in6_addr map_ipv4(struct in_addr ipv4)
{
    struct in6_addr ip = {.s6_addr = {[10] = 0xff, [11] = 0xff}};
    memcpy(ip.s6_addr + IPV4_OFFSET, &ipv4, sizeof(ipv4));
    return ip;
}

/* Returns false if `name` is not an IP address. */
static bool read_ip(const struct sockaddr *name, struct in6_addr *ip)
{
    if (name == NULL || (name->sa_family != AF_INET && name->sa_family != AF_INET6))
        return false;
    *ip = name->sa_family == AF_INET
              ? map_ipv4(((const struct sockaddr_in *)(const void *)name)->sin_addr)
              : ((const struct sockaddr_in6 *)(const void *)name)->sin6_addr;
    return true;
}

static bool read_local_ip(int fd, struct in6_addr *ip)
{
    struct sockaddr_storage name = {0};
    return getsockname(fd, (struct sockaddr *)&name, &(socklen_t){sizeof(name)}) == 0 &&
           read_ip((struct sockaddr *)&name, ip);
}

sa2a_tcp_address_t sa2a_tcp_peer_of(int fd)
{
    static_assert(offsetof(struct sockaddr_in, sin_port) ==
                      offsetof(struct sockaddr_in6, sin6_port),
                  "both families keep the port in one place");
    struct sockaddr_storage name = {0};
    sa2a_tcp_address_t peer = {.kind = SA2A_IP_NONE};
    if (getpeername(fd, (struct sockaddr *)&name, &(socklen_t){sizeof(name)}) == 0 &&
        read_ip((struct sockaddr *)&name, &peer.ip)) {
        peer.kind = SA2A_IP_PLAIN;
        peer.port = ntohs(((struct sockaddr_in *)&name)->sin_port);
    }
    return peer;
}

/* The number of leading bits that two addresses have in common. */
static unsigned common_bits(const struct in6_addr *a, const struct in6_addr *b)
{
    for (unsigned i = 0; i < sizeof(a->s6_addr); i++) {
        if (a->s6_addr[i] != b->s6_addr[i])
            return 8 * i + 7 - sa2a_log2(a->s6_addr[i] ^ b->s6_addr[i]);
    }
    return IP_BITS;
}

socklen_t sa2a_tcp_to_sockaddr(const sa2a_tcp_address_t *address, struct sockaddr_storage *name)
{
    memset(name, 0, sizeof(*name));
    if (address->kind == SA2A_IP_NONE) {
        /* An abstract name, made of the random bytes that stand where an IP address would. */
        struct sockaddr_un *local = (struct sockaddr_un *)name;
        local->sun_family = AF_UNIX;
        memcpy(local->sun_path + 1, &address->ip, sizeof(address->ip));
        return offsetof(struct sockaddr_un, sun_path) + 1 + sizeof(address->ip);
    }
    if (IN6_IS_ADDR_V4MAPPED(&address->ip)) {
        struct sockaddr_in *ipv4 = (struct sockaddr_in *)name;
        ipv4->sin_family = AF_INET;
        ipv4->sin_port = htons(address->port);
        memcpy(&ipv4->sin_addr, address->ip.s6_addr + IPV4_OFFSET, sizeof(ipv4->sin_addr));
        return sizeof(*ipv4);
    }
    *(struct sockaddr_in6 *)name = (struct sockaddr_in6){
        .sin6_family = AF_INET6,
        .sin6_port = htons(address->port),
        .sin6_addr = address->ip,
        .sin6_scope_id = IN6_IS_ADDR_LINKLOCAL(&address->ip) ? address->scope : 0};
    return sizeof(struct sockaddr_in6);
}

const sa2a_tcp_address_t *sa2a_tcp_accepted_at(const sa2a_tcp_addresses_t *own, int fd)
{
    struct in6_addr ip;
    bool has_ip = read_local_ip(fd, &ip);
    for (size_t i = 0; i < own->count; i++) {
        if (has_ip ? IN6_ARE_ADDR_EQUAL(&own->items[i].ip, &ip)
                   : own->items[i].kind == SA2A_IP_NONE)
            return &own->items[i];
    }
    return NULL;
}

sa2a_tcp_text_t sa2a_tcp_text(const sa2a_tcp_address_t *address)
{
    sa2a_tcp_text_t out = {"a Unix socket"};
    char ip[INET6_ADDRSTRLEN];
    if (address->kind == SA2A_IP_NONE)
        return out;
    if (IN6_IS_ADDR_V4MAPPED(&address->ip))
        snprintf(out.text, sizeof(out.text), "%s:%u",
                 inet_ntop(AF_INET, address->ip.s6_addr + IPV4_OFFSET, ip, sizeof(ip)),
                 address->port);
    else
        snprintf(out.text, sizeof(out.text), "[%s]:%u",
                 inet_ntop(AF_INET6, &address->ip, ip, sizeof(ip)), address->port);
    return out;
}

/* A list that is kept in order of cost. When it is full, the costliest address is dropped. */
typedef struct ranking {
    sa2a_tcp_addresses_t *list;
    unsigned costs[SA2A_TCP_MAX_ADDRESSES];
} ranking_t;

static void rank(ranking_t *ranking, const sa2a_tcp_address_t *address, unsigned cost)
{
    sa2a_tcp_addresses_t *list = ranking->list;
    if (list->count == SA2A_TCP_MAX_ADDRESSES && cost >= ranking->costs[list->count - 1])
        return;
    size_t place = list->count < SA2A_TCP_MAX_ADDRESSES ? list->count++ : list->count - 1;
    for (; place > 0 && ranking->costs[place - 1] > cost; place--) {
        list->items[place] = list->items[place - 1];
        ranking->costs[place] = ranking->costs[place - 1];
    }
    list->items[place] = *address;
    ranking->costs[place] = cost;
}

/* ---- SA2A_TCP_INTERFACES ---- */

enum { MAX_RULES = 32 };

/* One item of the setting: a pattern of names, or a subnet. */
typedef struct rule {
    bool excludes;
    char pattern[INET6_ADDRSTRLEN + sizeof("/128")]; /* empty for a subnet */
    struct in6_addr subnet;
    unsigned prefix_len;
} rule_t;

typedef struct rules {
    size_t count;
    bool includes; /* some rule does, so an address that no rule matches is left out */
    rule_t items[MAX_RULES];
} rules_t;

/* Turns a pattern that is an address, with or without a prefix length, into a subnet. Returns false
 * if the pattern is neither that nor a name. */
static bool parse_subnet(rule_t *rule)
{
    char *slash = strchr(rule->pattern, '/');
    if (slash != NULL)
        *slash = '\0';
    struct in_addr ipv4;
    bool is_ipv4 = inet_pton(AF_INET, rule->pattern, &ipv4) == 1;
    if (is_ipv4)
        rule->subnet = map_ipv4(ipv4);
    else if (inet_pton(AF_INET6, rule->pattern, &rule->subnet) != 1)
        return slash == NULL;

    uint64_t width = is_ipv4 ? IPV4_BITS : IP_BITS;
    uint64_t bits = width;
    const char *rest = slash != NULL ? sa2a_parse_digits(slash + 1, &bits) : "";
    rule->pattern[0] = '\0';
    rule->prefix_len = (unsigned)(IP_BITS - width + bits);
    return rest != NULL && *rest == '\0' && bits <= width;
}

static sa2a_status_t parse_rules(const char *choice, rules_t *rules)
{
    rules->count = 0;
    rules->includes = false;
    if (strcasecmp(choice, "auto") == 0)
        return SA2A_OK;
    for (const char *item = choice + strspn(choice, ", "); *item != '\0' || rules->count == 0;
         item += strspn(item, ", ")) {
        rule_t rule = {.excludes = *item == '^'};
        item += rule.excludes;
        size_t len = strcspn(item, ", ");
        snprintf(rule.pattern, sizeof(rule.pattern), "%.*s", (int)len, item);
        if (len == 0 || len >= sizeof(rule.pattern) || !parse_subnet(&rule) ||
            rules->count == MAX_RULES)
            return SA2A_FAIL(SA2A_ERR_INVALID,
                             "SA2A_TCP_INTERFACES is '%.64s', but accepts up to %d names, subnets "
                             "and exclusions, such as eth0,ib*,10.1.0.0/16,^docker0",
                             choice, MAX_RULES);
        rules->items[rules->count++] = rule;
        rules->includes |= !rule.excludes;
        item += len;
    }
    return SA2A_OK;
}

/* The place of the first rule that includes an address, or -1 if the address is left out. One with
 * a label such as eth0:1 has that name and its device's. */
static int apply_rules(const rules_t *rules, const char *label, const char *device,
                       const struct in6_addr *ip)
{
    int place = rules->includes ? -1 : 0;
    for (size_t i = rules->count; i-- > 0;) {
        const rule_t *rule = &rules->items[i];
        bool matches =
            rule->pattern[0] != '\0'
                ? fnmatch(rule->pattern, label, 0) == 0 || fnmatch(rule->pattern, device, 0) == 0
                : IN6_IS_ADDR_V4MAPPED(ip) == IN6_IS_ADDR_V4MAPPED(&rule->subnet) &&
                      common_bits(ip, &rule->subnet) >= rule->prefix_len;
        if (matches && rule->excludes)
            return -1;
        if (matches)
            place = (int)i;
    }
    return place;
}

/* ---- This host's addresses ---- */

/* The address that this host would send from to reach the world, or all zeroes. Connecting a
 * datagram socket only consults the routes: nothing is sent to the documentation address. */
static struct in6_addr default_source(const char *faraway)
{
    sa2a_tcp_address_t target = {.port = 9};
    struct sockaddr_storage name;
    struct in6_addr source = {0};
    inet_pton(AF_INET6, faraway, &target.ip);
    socklen_t len = sa2a_tcp_to_sockaddr(&target, &name);
    int fd = socket(name.ss_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd >= 0 && connect(fd, (struct sockaddr *)&name, len) == 0)
        read_local_ip(fd, &source);
    sa2a_close(&fd);
    return source;
}

static sa2a_ip_kind_t classify(const char *device, bool is_up, const struct in6_addr *ip,
                               const struct in6_addr defaults[2])
{
    static const struct in6_addr ipv4_link_local = {.s6_addr = {[10] = 0xff, 0xff, 169, 254}};
    static const struct in6_addr ipv4_loopback = {.s6_addr = {[10] = 0xff, 0xff, 127}};
    if (IN6_IS_ADDR_LOOPBACK(ip) || common_bits(ip, &ipv4_loopback) >= IP_BITS - 24)
        return SA2A_IP_LOOPBACK;
    if (IN6_IS_ADDR_LINKLOCAL(ip) || common_bits(ip, &ipv4_link_local) >= IP_BITS - 16)
        return SA2A_IP_LINK_LOCAL;
    if (IN6_ARE_ADDR_EQUAL(ip, &defaults[0]) || IN6_ARE_ADDR_EQUAL(ip, &defaults[1]))
        return SA2A_IP_DEFAULT_ROUTE;
    char path[sizeof("/sys/class/net//bridge") + IF_NAMESIZE];
    snprintf(path, sizeof(path), "/sys/class/net/%s/bridge", device);
    return !is_up || access(path, F_OK) == 0 ? SA2A_IP_BRIDGE : SA2A_IP_PLAIN;
}

static uint8_t prefix_len_of(const struct ifaddrs *interface)
{
    struct in6_addr mask, ones;
    memset(&ones, 0xff, sizeof(ones));
    if (!read_ip(interface->ifa_netmask, &mask))
        return IP_BITS;
    if (interface->ifa_netmask->sa_family == AF_INET)
        memset(&mask, 0xff, IPV4_OFFSET);
    return (uint8_t)common_bits(&mask, &ones);
}

/* Ranks the addresses that the rules allow. With no rules, that includes those of an interface that
 * is down, since it may come up in time. Returns whether the loopback interface is up. */
static bool rank_interfaces(const struct ifaddrs *interfaces, const rules_t *rules,
                            ranking_t *ranking)
{
    struct in6_addr defaults[2] = {0};
    if (!rules->includes) {
        defaults[0] = default_source("::ffff:203.0.113.1");
        defaults[1] = default_source("2001:db8:ffff::1");
    }
    bool has_loopback = false;
    for (const struct ifaddrs *one = interfaces; one != NULL; one = one->ifa_next) {
        sa2a_tcp_address_t address = {0};
        bool is_up = one->ifa_flags & IFF_UP, is_loopback = one->ifa_flags & IFF_LOOPBACK;
        if ((!is_up && (rules->count > 0 || is_loopback)) || !read_ip(one->ifa_addr, &address.ip))
            continue;
        has_loopback |= is_loopback;
        char device[IF_NAMESIZE];
        snprintf(device, sizeof(device), "%.*s", (int)strcspn(one->ifa_name, ":"), one->ifa_name);
        int place = apply_rules(rules, one->ifa_name, device, &address.ip);
        if (place < 0)
            continue;
        address.kind = (uint8_t)classify(device, is_up, &address.ip, defaults);
        address.prefix_len = prefix_len_of(one);
        if (one->ifa_addr->sa_family == AF_INET6)
            address.scope = ((const struct sockaddr_in6 *)(void *)one->ifa_addr)->sin6_scope_id;
        rank(ranking, &address, (unsigned)place * SA2A_IP_NONE + address.kind + 1);
    }
    return has_loopback;
}

static sa2a_status_t refuse_choice(const char *choice, const struct ifaddrs *interfaces)
{
    sa2a_error_t error;
    struct in6_addr ip;
    sa2a_error_set(
        &error, SA2A_ERR_INVALID, -1,
        "SA2A_TCP_INTERFACES is '%.64s', which leaves no address; this host has:", choice);
    for (const struct ifaddrs *one = interfaces; one != NULL; one = one->ifa_next) {
        char text[INET6_ADDRSTRLEN];
        if (!(one->ifa_flags & IFF_UP) || !read_ip(one->ifa_addr, &ip))
            continue;
        int family = one->ifa_addr->sa_family;
        inet_ntop(family, ip.s6_addr + (family == AF_INET ? IPV4_OFFSET : 0), text, sizeof(text));
        sa2a_error_append(&error, " %s (%s)", one->ifa_name, text);
    }
    return sa2a_error_repeat(&error);
}

/* Whether a sandbox keeps this process off the network. */
static bool is_denied_ip(void)
{
    int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    bool denied = fd < 0 && (errno == EAFNOSUPPORT || errno == EPERM || errno == EACCES);
    sa2a_close(&fd);
    return denied;
}

sa2a_status_t sa2a_tcp_list_addresses(const char *choice, sa2a_tcp_addresses_t *own)
{
    rules_t rules;
    struct ifaddrs *interfaces = NULL;
    sa2a_status_t status = parse_rules(choice, &rules);
    if (status != SA2A_OK)
        return status;
    if (!is_denied_ip() && getifaddrs(&interfaces) != 0)
        return SA2A_FAIL_ERRNO(errno == ENOMEM ? SA2A_ERR_NO_MEMORY : SA2A_ERR_SYSTEM,
                               "cannot list the network interfaces: getifaddrs");

    own->count = 0;
    ranking_t ranking = {own};
    bool has_loopback = rank_interfaces(interfaces, &rules, &ranking);
    if (own->count == 0 && rules.count > 0)
        status = refuse_choice(choice, interfaces);
    freeifaddrs(interfaces);

    /* Without the loopback interface a host cannot reach even its own IP addresses. */
    sa2a_tcp_address_t local = {.kind = SA2A_IP_NONE};
    if (status == SA2A_OK && !has_loopback &&
        (status = sa2a_random(&local.ip, sizeof(local.ip))) == SA2A_OK)
        rank(&ranking, &local, 0);
    for (size_t i = 0; i < own->count && status == SA2A_OK; i++)
        status = sa2a_random(&own->items[i].token, sizeof(own->items[i].token));
    return status;
}

/* ---- A peer's addresses ---- */

/* Whether dialling `address` would reach this host. */
static bool leads_here(const sa2a_tcp_addresses_t *own, const sa2a_tcp_address_t *address)
{
    for (size_t i = 0; i < own->count; i++) {
        if (IN6_ARE_ADDR_EQUAL(&own->items[i].ip, &address->ip))
            return true;
    }
    return address->kind >= SA2A_IP_LOOPBACK;
}

static bool shares_subnet(const sa2a_tcp_addresses_t *own, const sa2a_tcp_address_t *address)
{
    for (size_t i = 0; i < own->count; i++) {
        const sa2a_tcp_address_t *mine = &own->items[i];
        if (mine->kind < SA2A_IP_BRIDGE && common_bits(&mine->ip, &address->ip) >= mine->prefix_len)
            return true;
    }
    return false;
}

/* An IPv6 link-local address does not say which of this host's interfaces leads to it. */
static void rank_on_each_link(ranking_t *ranking, const sa2a_tcp_addresses_t *own,
                              sa2a_tcp_address_t address, unsigned cost)
{
    for (size_t i = 0; i < own->count; i++) {
        address.scope = own->items[i].scope;
        if (IN6_IS_ADDR_LINKLOCAL(&own->items[i].ip))
            rank(ranking, &address, cost);
    }
}

void sa2a_tcp_rank_addresses(const sa2a_tcp_addresses_t *own, const sa2a_tcp_addresses_t *peer,
                             bool may_be_here, sa2a_tcp_addresses_t *ranked)
{
    enum { HERE, SAME_SUBNET, ROUTED, UNLIKELY };
    bool has_others = false, is_neighbour = false;
    for (size_t i = 0; i < peer->count; i++) {
        const sa2a_tcp_address_t *address = &peer->items[i];
        if (leads_here(own, address))
            continue;
        has_others = true;
        is_neighbour |= address->kind < SA2A_IP_BRIDGE && shares_subnet(own, address);
    }

    /* Addresses of equal cost stay in the peer's order. On this host any user could listen at the
     * peer's port, so this host's addresses are tried only if the peer may be here. */
    ranked->count = 0;
    ranking_t ranking = {ranked};
    for (size_t i = 0; i < peer->count; i++) {
        const sa2a_tcp_address_t *address = &peer->items[i];
        if (leads_here(own, address)) {
            if (may_be_here || !has_others)
                rank(&ranking, address, address->kind >= SA2A_IP_LOOPBACK ? HERE : SAME_SUBNET);
        } else if (IN6_IS_ADDR_LINKLOCAL(&address->ip)) {
            /* Between neighbours, this would only lead around a firewall that knows of IPv4. */
            if (!is_neighbour)
                rank_on_each_link(&ranking, own, *address, UNLIKELY);
        } else if (address->kind >= SA2A_IP_BRIDGE) {
            rank(&ranking, address, UNLIKELY);
        } else {
            rank(&ranking, address, shares_subnet(own, address) ? SAME_SUBNET : ROUTED);
        }
    }
}

void sa2a_tcp_narrow_addresses(sa2a_tcp_addresses_t *addresses, const struct in6_addr *ip)
{
    for (size_t i = 0; i < addresses->count; i++) {
        if (IN6_ARE_ADDR_EQUAL(&addresses->items[i].ip, ip)) {
            addresses->items[0] = addresses->items[i];
            addresses->count = 1;
        }
    }
}
