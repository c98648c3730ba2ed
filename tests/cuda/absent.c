/* A machine with no CUDA driver. This program is not linked with the mock. */
#include "support/world.h"

#include <dlfcn.h>
#include <sa2a/cuda.h>

Test(absent, a_missing_driver_is_named)
{
    if (dlopen("libcuda.so.1", RTLD_LAZY) != NULL)
        skip_test(SKIP_INAPPLICABLE, "this machine has a driver");
    sa2a_cuda_params_t cuda = {.struct_size = sizeof(cuda)};
    sa2a_comm_params_t params = {.struct_size = sizeof(params), .cuda = &cuda};
    sa2a_comm_t *comm;
    CHECK_STATUS(sa2a_comm_create_loopback(&params, 1, &comm), SA2A_ERR_UNSUPPORTED);
    CHECK_HAS(sa2a_last_error()->text, "cannot load the CUDA driver: libcuda.so.1");
}

WORLD_TEST(absent, a_communicator_without_cuda_loads_no_driver_and_refuses_its_calls, .n_ranks = 1)
{
    sa2a_buffer_t *buffer;
    CHECK_STATUS(sa2a_cuda_buffer_alloc(self->comm, SA2A_MEMORY_DEVICE, 1, &buffer),
                 SA2A_ERR_STATE);
    CHECK_STATUS(sa2a_cuda_begin_run(self->comm, NULL), SA2A_ERR_STATE);
    CHECK(dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD) == NULL);
}
