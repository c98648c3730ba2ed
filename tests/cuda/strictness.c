/* The other tests pass by not offending the mock driver. These show that it can be offended. */
#include "cuda/gpu.h"
#include "cuda/mock/state.h"

#include <criterion/criterion.h>
#include <criterion/redirect.h>
#include <signal.h>
#include <sys/resource.h>

static void die_quietly(void)
{
    cr_redirect_stderr();
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    signal(SIGSEGV, SIG_DFL); /* a sanitizer has its own handler */
}

TestSuite(strictness, .init = die_quietly);

static void enter(int gpu)
{
    sa2a_cu_context_t context;
    cr_assert(cuDevicePrimaryCtxRetain(&context, gpu) == SA2A_CU_SUCCESS);
    cr_assert(cuCtxPushCurrent_v2(context) == SA2A_CU_SUCCESS);
}

Test(strictness, the_host_cannot_read_device_memory, .signal = SIGSEGV)
{
    cr_assert(*(volatile char *)mock_alloc(MOCK_GPU, 1) == 0);
}

Test(strictness, a_context_on_gpu_0_is_an_offence, .signal = SIGABRT)
{
    enter(0);
}

Test(strictness, work_in_the_callers_context_is_an_offence, .signal = SIGABRT)
{
    sa2a_cu_event_t event;
    mock_use_own_context();
    cuEventCreate(&event, SA2A_CU_EVENT_DISABLE_TIMING);
}

Test(strictness, the_default_stream_is_an_offence, .signal = SIGABRT)
{
    enter(MOCK_GPU);
    cuStreamQuery(NULL);
}

Test(strictness, waiting_is_an_offence, .signal = SIGABRT)
{
    enter(MOCK_GPU);
    cuStreamSynchronize(gpu_stream_create(MOCK_GPU));
}

Test(strictness, freeing_what_a_kernel_will_use_is_an_offence, .signal = SIGABRT)
{
    sa2a_stream_t stream = gpu_stream_create(MOCK_GPU);
    void *data = mock_alloc(MOCK_GPU, 1);
    gpu_gate_t *gate = gpu_hold(stream);
    gpu_verify(stream, data, 1, 1);
    enter(MOCK_GPU);
    cuMemUnmap(data, 2 * SA2A_MIB);
    gpu_open(gate);
    mock_stream_wait(stream);
}

Test(strictness, a_leak_is_seen)
{
    cr_assert_null(mock_leak());
    enter(MOCK_GPU);
    cr_assert_not_null(mock_leak());
}
