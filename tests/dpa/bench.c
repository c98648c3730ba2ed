#include "dpa/bench.h"

enum { N_CONNS = 4 };

sa2a_dpa_backend_t *bench;

static sa2a_hca_t hca;

void bench_open_device(sa2a_hca_t *device)
{
    CHECK_OK(sa2a_hca_open(device, &(sa2a_config_t){.verbs = {"auto", "auto", "auto", "auto"}}));
}

void bench_open(void)
{
    sa2a_backend_t *backend;
    bench_open_device(&hca);
    CHECK_OK(sa2a_dpa_backend_create(&hca, N_CONNS, &backend));
    bench = sa2a_dpa_backend_of(backend);
    double_settle(bench->dpa);
    the_double.n_turns = 0;
    the_double.tolerant = true;
}

void bench_close(void)
{
    sa2a_backend_t *backend = &bench->backend;
    for (uint32_t conn = 0; conn < N_CONNS; conn++) {
        backend->ops->stop_qp(backend, conn);
        backend->ops->destroy_qp(backend, conn);
    }
    backend->ops->destroy(backend);
    sa2a_hca_close(&hca);
    cr_assert_str_empty(double_take_complaint());
    CHECK_EQ(the_double.n_objects, 0);
}

void bench_join(void)
{
    sa2a_backend_t *backend = &bench->backend;
    sa2a_qp_info_t qp_infos[2];
    for (uint32_t conn = 0; conn < 2; conn++)
        CHECK_OK(backend->ops->create_qp(backend, conn, &qp_infos[conn]));
    for (uint32_t conn = 0; conn < 2; conn++)
        CHECK_OK(backend->ops->connect_qp(backend, conn, NULL, &qp_infos[1 - conn], 0));
}

void bench_prompt(unsigned conn)
{
    sa2a_rings_submit(bench->backend.rings,
                      &(sa2a_core_command_t){SA2A_CORE_CLOSE, (uint16_t)conn});
}

void bench_settle(void)
{
    double_lock();
    bench->backend.ops->run(&bench->backend);
    double_unlock();
    double_settle(bench->dpa);
}

void bench_complete(completion_t completion)
{
    double_lock();
    double_complete(bench->completions, completion);
    double_unlock();
}

uint64_t bench_run(uint64_t (*code)(uint64_t))
{
    uint64_t value = 0;
    CHECK_EQ(doca_dpa_rpc(bench->dpa, (doca_dpa_func_t *)code, &value, (uint64_t)0), DOCA_SUCCESS);
    return value;
}
