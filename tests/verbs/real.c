/* The rig on an RDMA device, through the library's own port. */
#include "comm/verbs/nic.h"
#include "support/check.h"
#include "util/config.h"
#include "verbs/rig.h"

#include <criterion/criterion.h>
#include <stdlib.h>

enum { MAX_REGIONS = 64 };

static sa2a_hca_t hca;
static sa2a_nic_t *nics[RIG_ENDS];
static struct ibv_mr *regions[MAX_REGIONS];
static size_t n_regions;

void rig_open(uint32_t max_message)
{
    sa2a_config_t config;
    CHECK_OK(sa2a_config_read(&(sa2a_comm_params_t){0}, &config));
    sa2a_status_t opened = sa2a_hca_open(&hca, &config);
    if (opened == SA2A_ERR_UNSUPPORTED)
        cr_skip_test("%s", sa2a_last_error()->text);
    CHECK_OK(opened);
    if (max_message != 0)
        hca.max_message = max_message;
    for (int end = 0; end < RIG_ENDS; end++)
        CHECK_OK(sa2a_nic_create(&hca, RIG_ENDS, &nics[end]));
}

void rig_close(void)
{
    for (int end = 0; end < RIG_ENDS; end++) {
        for (uint32_t conn = 0; conn < RIG_ENDS; conn++) {
            if (nics[end]->pairs[conn].qp != NULL)
                sa2a_nic_remove_pair(nics[end], conn);
        }
        sa2a_nic_destroy(nics[end]);
    }
    while (n_regions > 0) {
        void *bytes = regions[--n_regions]->addr;
        sa2a_hca_deregister(&regions[n_regions]);
        free(bytes);
    }
    sa2a_hca_close(&hca);
}

sa2a_core_t *rig_core(int end)
{
    return &nics[end]->core;
}

sa2a_core_rings_t *rig_rings(int end)
{
    return &nics[end]->rings;
}

rig_memory_t rig_alloc(size_t len)
{
    const unsigned access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
                            IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;
    CHECK(n_regions < MAX_REGIONS);
    uint8_t *bytes = check_calloc(len, 1);
    CHECK_OK(sa2a_hca_register(&hca, bytes, len, access, &regions[n_regions]));
    const struct ibv_mr *region = regions[n_regions++];
    return (rig_memory_t){
        bytes, {(uintptr_t)bytes, region->lkey}, {(uintptr_t)bytes, region->rkey}};
}

void rig_connect(int a, int b)
{
    uint32_t at_a = 0, at_b = 0;
    CHECK_OK(sa2a_nic_add_pair(nics[a], (uint32_t)b, &at_a));
    CHECK_OK(sa2a_nic_add_pair(nics[b], (uint32_t)a, &at_b));
    CHECK_OK(sa2a_nic_join_pair(nics[a], (uint32_t)b, &hca.route, at_b, 0));
    CHECK_OK(sa2a_nic_join_pair(nics[b], (uint32_t)a, &hca.route, at_a, 0));
}

void rig_run(void)
{
    /* A real card needs no help. */
}
