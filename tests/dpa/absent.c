/* Asking for the DPA of the library as it is built by default. */
#include "support/check.h"

#include <criterion/criterion.h>

static sa2a_comm_params_t params = {.struct_size = sizeof(params), .progress = SA2A_PROGRESS_DPA};

Test(absent, a_library_built_without_the_dpa_says_so)
{
    sa2a_comm_t *comm;
    params.bootstrap = SA2A_BOOTSTRAP_MANUAL;
    params.n_ranks = 2;
    CHECK_STATUS(sa2a_comm_create(&params, &comm), SA2A_ERR_UNSUPPORTED);
    CHECK_HAS(sa2a_last_error()->text, "built without the DPA");
}

Test(absent, loopback_ranks_do_not_fall_back_to_the_thread)
{
    sa2a_comm_t *comms[2];
    CHECK_STATUS(sa2a_comm_create_loopback(&params, 2, comms), SA2A_ERR_UNSUPPORTED);
    CHECK_HAS(sa2a_last_error()->text, "cannot use the DPA");
}
