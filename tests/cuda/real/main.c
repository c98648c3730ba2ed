/* Runs the suite on a real GPU, with the tests that only such a one can fail, or skips it. */
#include "cuda/cases.h"
#include "real.h"

#include <stdlib.h>

GPU_CASE(held, polling_does_not_spoil_the_capture_of_a_graph, .n_ranks = 1)
{
    ring_t ring = ring_open(self->comm, (sa2a_exchange_params_t){0});
    sa2a_stream_t capturing = gpu_stream_create(ring.device);
    gpu_gate_t *gate = gpu_hold(ring.stream);
    ring_send(&ring, SA2A_MEMORY_DEVICE, MIB);
    rank_barrier(self); /* the other rank's launches and allocations would spoil it too */
    gpu_capture_begin(capturing);
    CHECK_STATUS(ring_take(&ring, 5), SA2A_TIMEOUT);
    gpu_capture_end(capturing);
    rank_barrier(self);
    gpu_open(gate);
    ring_complete(&ring);
    gpu_stream_destroy(capturing);
}

int main(int argc, char **argv)
{
    const char *absence = gpu_absence();
    if (absence != NULL)
        return skip_program(SKIP_NO_GPU, absence);

    struct criterion_test_set *tests = criterion_initialize();
    bool passed = !criterion_handle_args(argc, argv, true) || criterion_run_all_tests(tests);
    criterion_finalize(tests);
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
