#include "progress/placement.h"

#ifdef SA2A_HAVE_HWLOC

#include "util/system.h"

#include <hwloc.h>
#include <hwloc/linux.h>
#include <sched.h>
#include <stdlib.h>

/* The inline helpers of hwloc's headers call the library by name, so none of them can be used. */
/* clang-format off */
#define FUNCTIONS(X) \
    X(bitmap_alloc) X(bitmap_and) X(bitmap_free) X(bitmap_intersects) X(bitmap_list_asprintf) \
    X(bitmap_list_snprintf) X(bitmap_weight) X(get_cpubind) X(get_last_cpu_location) \
    X(get_membind) X(get_nbobjs_by_depth) X(get_obj_by_depth) X(get_thread_cpubind) \
    X(linux_read_path_as_cpumask) X(set_area_membind) X(set_thread_cpubind) X(topology_destroy) \
    X(topology_init) X(topology_load) X(topology_set_all_types_filter) \
    X(topology_set_components)
/* clang-format on */

static struct functions {
#define POINTER(name) __typeof__(hwloc_##name) *(name);
    FUNCTIONS(POINTER)
} hwloc;

static pthread_once_t once = PTHREAD_ONCE_INIT;
static hwloc_topology_t topology; /* NULL if it could not be read */
static hwloc_obj_t slab_node;     /* NULL where first touch is right */
static unsigned n_nodes;
static sa2a_error_t failure = {.text = "hwloc cannot read the topology"};

/* Returns the next NUMA node that has one of `cpus`, or NULL. `after` is NULL for the first. */
static hwloc_obj_t find_node(hwloc_obj_t after, hwloc_const_cpuset_t cpus)
{
    hwloc_obj_t first = hwloc.get_obj_by_depth(topology, HWLOC_TYPE_DEPTH_NUMANODE, 0);
    hwloc_obj_t node = after != NULL ? after->next_cousin : first;
    while (node != NULL && !hwloc.bitmap_intersects(cpus, node->cpuset))
        node = node->next_cousin;
    return node;
}

/* Returns the CPUs of `thread`, or of the process if it is NULL. The result may be NULL. */
static hwloc_cpuset_t get_cpus(const pthread_t *thread)
{
    hwloc_cpuset_t cpus = hwloc.bitmap_alloc();
    if (cpus != NULL &&
        (thread != NULL ? hwloc.get_thread_cpubind(topology, *thread, cpus, 0)
                        : hwloc.get_cpubind(topology, cpus, HWLOC_CPUBIND_PROCESS)) == 0)
        return cpus;
    hwloc.bitmap_free(cpus);
    return NULL;
}

static void choose_slab_node(void)
{
    hwloc_bitmap_t set = n_nodes > 1 ? get_cpus(NULL) : NULL;
    hwloc_obj_t node = set != NULL ? find_node(NULL, set) : NULL;
    hwloc_membind_policy_t policy;
    if (node != NULL && find_node(node, set) == NULL &&
        hwloc.get_membind(topology, set, &policy, HWLOC_MEMBIND_BYNODESET) == 0 &&
        policy == HWLOC_MEMBIND_FIRSTTOUCH)
        slab_node = node;
    hwloc.bitmap_free(set);
}

static void load(void)
{
#define SYMBOL(name) {"hwloc_" #name, offsetof(struct functions, name)},
    static const sa2a_symbol_t symbols[] = {FUNCTIONS(SYMBOL)};
    static sa2a_library_t library = {"hwloc library", "libhwloc.so.15", symbols,
                                     SA2A_COUNT_OF(symbols), &hwloc};

    /* This runs again in a child that was forked meanwhile, where hwloc's lock may be held. */
    static bool begun;
    if (begun)
        return;
    begun = true;

    if (sa2a_library_load(&library) != SA2A_OK) {
        failure = *sa2a_last_error();
        return;
    }

    /* hwloc asks with ever larger masks until this call succeeds, so a denial would hang it. */
    cpu_set_t cpus;
    hwloc_topology_t fresh;
    if ((sched_getaffinity(0, sizeof(cpus), &cpus) != 0 && errno != EINVAL) ||
        hwloc.topology_init(&fresh) != 0)
        return;
    /* This back end would move the calling thread over every CPU. */
    hwloc.topology_set_components(fresh, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
    hwloc.topology_set_all_types_filter(fresh, HWLOC_TYPE_FILTER_KEEP_NONE);
    if (hwloc.topology_load(fresh) != 0) {
        hwloc.topology_destroy(fresh);
        return;
    }
    topology = fresh;
    n_nodes = hwloc.get_nbobjs_by_depth(topology, HWLOC_TYPE_DEPTH_NUMANODE);
    choose_slab_node();
}

/* Returns whether there is a topology. Without one, no function of hwloc may be called. */
static bool have_topology(void)
{
    /* A missing hwloc is no error, and must not replace the caller's last one. */
    sa2a_error_t error = *sa2a_last_error();
    pthread_once(&once, load);
    sa2a_error_repeat(&error);
    return topology != NULL;
}

/* Narrows `cpus` to the NUMA node that the caller is running on. */
static void keep_near(hwloc_cpuset_t cpus)
{
    hwloc_cpuset_t here = hwloc.bitmap_alloc();
    if (here != NULL && hwloc.get_last_cpu_location(topology, here, HWLOC_CPUBIND_THREAD) == 0) {
        hwloc_obj_t node = find_node(NULL, here);
        if (node != NULL && hwloc.bitmap_intersects(cpus, node->cpuset))
            hwloc.bitmap_and(cpus, cpus, node->cpuset);
    }
    hwloc.bitmap_free(here);
}

void sa2a_place_thread(pthread_t thread, const sa2a_log_t *log)
{
    if (!have_topology()) {
        sa2a_log(log, SA2A_LOG_INFO, "the progress thread is not placed: %s", failure.text);
        return;
    }
    hwloc_cpuset_t cpus = get_cpus(NULL);
    if (cpus != NULL) {
        char list[128];
        keep_near(cpus);
        hwloc.bitmap_list_snprintf(list, sizeof(list), cpus);
        if (hwloc.set_thread_cpubind(topology, thread, cpus, 0) == 0)
            sa2a_log(log, SA2A_LOG_INFO, "the progress thread runs on CPUs %s", list);
    }
    hwloc.bitmap_free(cpus);
}

void sa2a_place_memory(void *base, size_t size)
{
    /* Without HWLOC_MEMBIND_STRICT this is only a preference, so a full node is not an error. */
    if (have_topology() && slab_node != NULL)
        hwloc.set_area_membind(topology, base, size, slab_node->nodeset, HWLOC_MEMBIND_BIND,
                               HWLOC_MEMBIND_BYNODESET);
}

int sa2a_place_nearness(const char *path)
{
    if (!have_topology())
        return 0;
    hwloc_cpuset_t cpus = get_cpus(NULL), near = hwloc.bitmap_alloc();
    bool known = cpus != NULL && near != NULL &&
                 hwloc.linux_read_path_as_cpumask(path, near) == 0 &&
                 hwloc.bitmap_and(near, near, cpus) == 0;
    int count = known ? hwloc.bitmap_weight(near) : 0;
    hwloc.bitmap_free(near);
    hwloc.bitmap_free(cpus);
    return count;
}

static void describe_cpus(const char *owner, const pthread_t *thread, sa2a_text_t *text)
{
    hwloc_cpuset_t cpus = get_cpus(thread);
    char *list = NULL;
    if (cpus != NULL && hwloc.bitmap_list_asprintf(&list, cpus) < 0)
        text->failed = true;
    sa2a_text_add(text, "%s on CPUs %s; ", owner, list != NULL ? list : "unknown");
    free(list);
    hwloc.bitmap_free(cpus);
}

void sa2a_place_describe(const pthread_t *thread, sa2a_text_t *text)
{
    if (!have_topology()) {
        sa2a_text_add(text, "not placed: %s", failure.text);
        return;
    }
    describe_cpus("process", NULL, text);
    if (thread != NULL)
        describe_cpus("progress thread", thread, text);
    else
        sa2a_text_add(text, "no progress thread; ");
    if (slab_node != NULL)
        sa2a_text_add(text, "memory on NUMA node %u", slab_node->os_index);
    else
        sa2a_text_add(text, "memory where the system puts it (NUMA nodes: %u)", n_nodes);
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
