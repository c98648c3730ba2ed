#include "progress/placement.h"

#ifdef SA2A_HAVE_HWLOC

#include <errno.h>
#include <hwloc.h>
#include <hwloc/linux.h>
#include <sched.h>
#include <stdlib.h>

static pthread_once_t once = PTHREAD_ONCE_INIT;
static hwloc_topology_t topology;  /* NULL if it could not be read */
static hwloc_nodeset_t slab_nodes; /* NULL where first touch is right */

static void choose_slab_node(void)
{
    hwloc_cpuset_t cpus = hwloc_bitmap_alloc();
    hwloc_nodeset_t nodes = hwloc_bitmap_alloc();
    hwloc_membind_policy_t policy;
    if (cpus != NULL && nodes != NULL &&
        hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_NUMANODE) > 1 &&
        hwloc_get_membind(topology, nodes, &policy, HWLOC_MEMBIND_BYNODESET) == 0 &&
        policy == HWLOC_MEMBIND_FIRSTTOUCH &&
        hwloc_get_cpubind(topology, cpus, HWLOC_CPUBIND_PROCESS) == 0 &&
        hwloc_cpuset_to_nodeset(topology, cpus, nodes) == 0 && hwloc_bitmap_weight(nodes) == 1)
        slab_nodes = nodes;
    else
        hwloc_bitmap_free(nodes);
    hwloc_bitmap_free(cpus);
}

/* hwloc asks with ever larger masks until this call succeeds, so a denial would hang it. */
static bool may_read_affinity(void)
{
    cpu_set_t cpus;
    return sched_getaffinity(0, sizeof(cpus), &cpus) == 0 || errno == EINVAL;
}

static void load(void)
{
    if (!may_read_affinity() || hwloc_topology_init(&topology) != 0) {
        topology = NULL;
        return;
    }
    /* This back end would move the calling thread over every CPU. */
    hwloc_topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
    hwloc_topology_set_all_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_NONE);
    if (hwloc_topology_load(topology) != 0) {
        hwloc_topology_destroy(topology);
        topology = NULL;
        return;
    }
    choose_slab_node();
}

/* Narrows `cpus` to the NUMA node that the caller is running on. */
static void keep_near(hwloc_cpuset_t cpus)
{
    hwloc_cpuset_t here = hwloc_bitmap_alloc();
    if (here != NULL && hwloc_get_last_cpu_location(topology, here, HWLOC_CPUBIND_THREAD) == 0) {
        hwloc_obj_t node =
            hwloc_get_next_obj_covering_cpuset_by_type(topology, here, HWLOC_OBJ_NUMANODE, NULL);
        if (node != NULL && hwloc_bitmap_intersects(cpus, node->cpuset))
            hwloc_bitmap_and(cpus, cpus, node->cpuset);
    }
    hwloc_bitmap_free(here);
}

void sa2a_place_thread(pthread_t thread, const sa2a_log_t *log)
{
    pthread_once(&once, load);
    hwloc_cpuset_t cpus = topology != NULL ? hwloc_bitmap_alloc() : NULL;
    if (cpus != NULL && hwloc_get_cpubind(topology, cpus, HWLOC_CPUBIND_PROCESS) == 0) {
        char list[128];
        keep_near(cpus);
        hwloc_bitmap_list_snprintf(list, sizeof(list), cpus);
        if (hwloc_set_thread_cpubind(topology, thread, cpus, 0) == 0)
            sa2a_log(log, SA2A_LOG_INFO, "the progress thread runs on CPUs %s", list);
    }
    hwloc_bitmap_free(cpus);
}

void sa2a_place_memory(void *base, size_t size)
{
    pthread_once(&once, load);
    /* Without HWLOC_MEMBIND_STRICT this is a preference, so a full node is no failure. */
    if (slab_nodes != NULL)
        hwloc_set_area_membind(topology, base, size, slab_nodes, HWLOC_MEMBIND_BIND,
                               HWLOC_MEMBIND_BYNODESET);
}

int sa2a_place_nearness(const char *path)
{
    pthread_once(&once, load);
    hwloc_cpuset_t cpus = hwloc_bitmap_alloc();
    hwloc_cpuset_t near = hwloc_bitmap_alloc();
    bool known = topology != NULL && cpus != NULL && near != NULL &&
                 hwloc_get_cpubind(topology, cpus, HWLOC_CPUBIND_PROCESS) == 0 &&
                 hwloc_linux_read_path_as_cpumask(path, near) == 0 &&
                 hwloc_bitmap_and(near, near, cpus) == 0;
    int count = known ? hwloc_bitmap_weight(near) : 0;
    hwloc_bitmap_free(near);
    hwloc_bitmap_free(cpus);
    return count;
}

static void describe_cpus(const char *owner, hwloc_const_cpuset_t cpus, bool known,
                          sa2a_text_t *text)
{
    char *list = NULL;
    if (known && hwloc_bitmap_list_asprintf(&list, cpus) < 0)
        text->failed = true;
    sa2a_text_add(text, "%s on CPUs %s; ", owner, list != NULL ? list : "unknown");
    free(list);
}

void sa2a_place_describe(const pthread_t *thread, sa2a_text_t *text)
{
    pthread_once(&once, load);
    if (topology == NULL) {
        sa2a_text_add(text, "not placed: hwloc cannot read the topology");
        return;
    }
    hwloc_cpuset_t cpus = hwloc_bitmap_alloc();
    if (cpus == NULL) {
        text->failed = true;
        return;
    }
    describe_cpus("process", cpus, hwloc_get_cpubind(topology, cpus, HWLOC_CPUBIND_PROCESS) == 0,
                  text);
    if (thread != NULL)
        describe_cpus("progress thread", cpus,
                      hwloc_get_thread_cpubind(topology, *thread, cpus, 0) == 0, text);
    else
        sa2a_text_add(text, "no progress thread; ");
    hwloc_bitmap_free(cpus);

    if (slab_nodes != NULL)
        sa2a_text_add(text, "memory on NUMA node %d", hwloc_bitmap_first(slab_nodes));
    else
        sa2a_text_add(text, "memory where the system puts it (NUMA nodes: %d)",
                      hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_NUMANODE));
}

#else

void sa2a_place_thread(pthread_t thread, const sa2a_log_t *log)
{
    (void)thread;
    sa2a_log(log, SA2A_LOG_INFO, "built without hwloc: the progress thread is not placed");
}

void sa2a_place_memory(void *base, size_t size)
{
    (void)base;
    (void)size;
}

int sa2a_place_nearness(const char *path)
{
    (void)path;
    return 0;
}

void sa2a_place_describe(const pthread_t *thread, sa2a_text_t *text)
{
    (void)thread;
    sa2a_text_add(text, "not placed: built without hwloc");
}

#endif
