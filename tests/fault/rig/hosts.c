#include "fault/rig/hosts.h"

#include "support/world.h"

#include <errno.h>
#include <fcntl.h>
#include <net/if.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <unistd.h>

#define WIRE "wire"

enum { HERE = -1, MAX_WORDS = 24 };

/* The test holds these, so that a host outlives its rank and refuses connections as a real one. */
static int host_namespaces[WORLD_MAX_RANKS];
static int bridge_namespace;
static int own_rank;

/* Returns the program's wait status. */
static int run(int namespace, const char *program, char *const *words)
{
    pid_t pid = fork();
    if (pid == 0) {
        if (namespace == HERE || setns(namespace, CLONE_NEWNET) == 0)
            execv(program, words);
        _exit(EXIT_FAILURE);
    }
    int status = 0;
    return pid > 0 && TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) == pid ? status : -1;
}

/* Runs iproute2 in a network namespace, and returns whether that went well. */
__attribute__((format(printf, 2, 3))) static bool ip(int namespace, const char *format, ...)
{
    char line[160];
    va_list args;
    va_start(args, format);
    vsnprintf(line, sizeof(line), format, args);
    va_end(args);
    char *words[MAX_WORDS] = {"ip"};
    char *rest = line;
    for (size_t i = 1; i < MAX_WORDS - 1 && rest != NULL; i++)
        words[i] = strsep(&rest, " ");
    return run(namespace, TEST_IP_PROGRAM, words) == 0;
}

static void run_script(int namespace, const char *script)
{
    char text[2000], number[16];
    CHECK_LE(snprintf(text, sizeof(text), "PATH=$PATH:/usr/sbin:/sbin; %s", script),
             sizeof(text) - 1);
    snprintf(number, sizeof(number), "%d", 1 + own_rank);
    int status = run(namespace, "/bin/sh", (char *[]){"sh", "-ec", text, "sh", number, NULL});
    if (WIFEXITED(status) && WEXITSTATUS(status) == 77)
        skip_test(SKIP_NO_PLATFORM, "this kernel cannot build the test's network");
    CHECK_THAT(status == 0, "this script failed: %s", script);
}

void hosts_script(const char *script)
{
    run_script(host_namespaces[own_rank], script);
}

void hosts_script_at_switch(const char *script)
{
    run_script(bridge_namespace, script);
}

bool hosts_wanted(void)
{
    return getenv("TEST_HOSTS") != NULL;
}

bool hosts_own_mounts(void)
{
    return unshare(CLONE_NEWNS) == 0 && mount("none", "/", "none", MS_REC | MS_PRIVATE, NULL) == 0;
}

/* Moves this thread to a new namespace, which `*fd` holds in place of the last world's. */
static void renew_namespace(int *fd)
{
    if (unshare(CLONE_NEWNET) != 0)
        skip_test(SKIP_NO_ROOT, "cannot make a network namespace");
    if (*fd > 0)
        close(*fd);
    *fd = open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC);
    CHECK(*fd > 0);
}

void hosts_make(int n_hosts)
{
    for (int i = 0; i < n_hosts; i++)
        renew_namespace(&host_namespaces[i]);
    renew_namespace(&bridge_namespace);
    if (!ip(HERE, "link add name switch up type bridge"))
        skip_test(SKIP_NO_ROOT, "cannot make a bridge");
}

/* The kernel notices a carrier some time after it appears, and UCX passes over a device without. */
static bool wire_is_running(void)
{
    struct ifreq request = {.ifr_name = WIRE};
    int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    CHECK(fd >= 0 && ioctl(fd, SIOCGIFFLAGS, &request) == 0);
    close(fd);
    return request.ifr_flags & IFF_RUNNING;
}

void hosts_move_in(int rank)
{
    own_rank = rank;

    /* UCX finds devices in /sys, which shows the namespace of whoever mounted it. */
    if (setns(host_namespaces[rank], CLONE_NEWNET) != 0 || !hosts_own_mounts() ||
        mount("sysfs", "/sys", "sysfs", 0, NULL) != 0 ||
        !ip(bridge_namespace,
            "link add name port%d index %d up master switch type veth peer name " WIRE
            " index 99 netns %d",
            rank, 100 + rank, getpid()))
        skip_test(SKIP_NO_ROOT, "cannot make a network namespace with a veth pair");
    CHECK(ip(HERE, "address add 192.0.2.%d/24 dev " WIRE, 1 + rank));
    CHECK(ip(HERE, "link set dev " WIRE " up"));
    AWAIT(wire_is_running());
    unsetenv("SA2A_TCP_INTERFACES");
    if (getenv("UCX_NET_DEVICES") != NULL)
        setenv("UCX_NET_DEVICES", WIRE, 1);
}

void hosts_cut(int rank)
{
    CHECK(ip(bridge_namespace, "link set dev port%d nomaster", rank));
}

void hosts_mend(int rank)
{
    CHECK(ip(bridge_namespace, "link set dev port%d master switch", rank));
}
