#include "exchange/method.h"

#include "args.h"
#include "exchange/packed.h"
#include "job.h"

#include <string.h>

static const method_t methods[] = {
    {"sa2a", &sa2a_holding_ops, FAMILY_SA2A, false},
    {"sa2a-copy", &sa2a_holding_ops, FAMILY_SA2A, true},
    {"sa2a-stream", &sa2a_stream_ops, FAMILY_SA2A, false},
    {"sa2a-discover", &sa2a_discover_ops, FAMILY_SA2A, false},
    {"sa2a-plan", &sa2a_plan_ops, FAMILY_SA2A, false, .planned = true},
    {"alltoallv", &alltoallv_ops, FAMILY_MPI, false},
    {"neighbor", &neighbor_ops, FAMILY_MPI, false},
    {"probe", &probe_ops, FAMILY_MPI, false},
    {"nbx", &nbx_ops, FAMILY_MPI, false},
    {"perchunk", &perchunk_ops, FAMILY_MPI, false},
    {"persistent", &persistent_ops, FAMILY_MPI, false, .planned = true},
    {"alltoallv-copy", &alltoallv_ops, FAMILY_MPI, true},
    {"neighbor-copy", &neighbor_ops, FAMILY_MPI, true},
    {"probe-copy", &probe_ops, FAMILY_MPI, true},
    {"nbx-copy", &nbx_ops, FAMILY_MPI, true},
    {"perchunk-copy", &perchunk_ops, FAMILY_MPI, true},
    {"floor", &floor_ops, FAMILY_FLOOR, false},
    {"ucc", &ucc_ops, FAMILY_UCC, false},
};
_Static_assert(sizeof(methods) / sizeof(methods[0]) == METHOD_COUNT, "METHOD_COUNT is stale");

const char *method_packed_obstacle(const setting_t *setting)
{
    if (setting->work->most_packed_bytes > PACKED_MAX_BYTES)
        return "a rank moves 16 GiB or more in a round, which MPI's int counts cannot describe";
    return NULL;
}

static bool in_group(const method_t *method, const char *group)
{
    bool is_mpi_copy = method->family == FAMILY_MPI && method->copies;

    if (method->family == FAMILY_UCC)
        return false;
    if (strcmp(group, "default") == 0)
        return !is_mpi_copy;
    if (strcmp(group, "mpi") == 0)
        return method->family == FAMILY_MPI && !is_mpi_copy;
    if (strcmp(group, "mpi-copy") == 0)
        return is_mpi_copy;
    return strcmp(group, "all") == 0;
}

static void choose(method_list_t *list, const method_t *method, bool by_name)
{
    size_t i = 0;

    while (i < list->count && list->choices[i].method != method)
        i++;
    if (i == list->count)
        list->choices[list->count++] = (method_choice_t){.method = method};
    list->choices[i].by_name |= by_name;
}

/* Returns whether `name` is that of a method or a group. */
static bool choose_matching(method_list_t *list, const char *name)
{
    bool found = false;

    for (const method_t *method = methods; method < methods + METHOD_COUNT; method++) {
        bool by_name = strcmp(name, method->name) == 0;
        if (by_name || in_group(method, name)) {
            choose(list, method, by_name);
            found = true;
        }
    }
    return found;
}

void method_list_add(method_list_t *list, const char *names)
{
    for (char name[ARGS_ITEM_BYTES]; args_next_item("--method", &names, name);) {
        if (!choose_matching(list, name))
            job_refuse("unknown method '%s'; 'sa2a-bench exchange --help' lists them", name);
    }
}
