/* The user's side of a test, on the mock driver. */
#include "cuda/gpu.h"

#include "memory/cuda/driver.h"
#include "mock.h"
#include "support/check.h"
#include "support/pattern.h"

struct gpu_gate {
    atomic_bool open;
};

const sa2a_cuda_params_t gpu_params = {.struct_size = sizeof(gpu_params), .device = MOCK_GPU};

static atomic_bool found_wrong_byte;

sa2a_stream_t gpu_stream_per_thread(void)
{
    return (sa2a_stream_t)SA2A_CU_STREAM_PER_THREAD; /* NOLINT(performance-no-int-to-ptr) */
}

const void *gpu_current_context(void)
{
    return mock_current_context();
}

void gpu_allow_waits(void)
{
    mock_allow_waits();
}

void gpu_check_leaks(void)
{
    const char *leak = mock_leak();
    CHECK_THAT(leak == NULL, "%s is left", leak);
}

sa2a_stream_t gpu_stream_create(int device)
{
    return mock_stream_create(device);
}

void gpu_stream_wait(sa2a_stream_t stream)
{
    mock_stream_wait(stream);
    CHECK(!found_wrong_byte);
}

void gpu_stream_destroy(sa2a_stream_t stream)
{
    gpu_stream_wait(stream);
    mock_stream_destroy(stream);
}

gpu_gate_t *gpu_hold(sa2a_stream_t stream)
{
    static gpu_gate_t gates[64];
    static atomic_size_t n_gates;
    size_t index = n_gates++;
    CHECK(index < COUNT_OF(gates));
    mock_launch(stream, (mock_kernel_t){.gate = &gates[index].open});
    return &gates[index];
}

void gpu_open(gpu_gate_t *gate)
{
    gate->open = true;
}

void gpu_fill(sa2a_stream_t stream, void *data, size_t len, uint64_t seed)
{
    mock_launch(stream, (mock_kernel_t){pattern_fill, data, len, seed, .writes = true});
}

static void verify(void *bytes, size_t len, uint64_t seed)
{
    if (pattern_match(bytes, len, seed) != len)
        found_wrong_byte = true;
}

void gpu_verify(sa2a_stream_t stream, const void *data, size_t len, uint64_t seed)
{
    mock_launch(stream, (mock_kernel_t){verify, data, len, seed});
}

bool gpu_write_faults(sa2a_stream_t stream, const void *data)
{
    (void)stream;
    return !mock_can_write(MOCK_GPU, data);
}

/* The allocators differ only to a real driver. */
void *gpu_alloc(gpu_allocator_t allocator, size_t len, sa2a_stream_t stream)
{
    (void)allocator;
    (void)stream;
    return mock_alloc(MOCK_GPU, len);
}

void gpu_free(gpu_allocator_t allocator, void *data, size_t len, sa2a_stream_t stream)
{
    (void)allocator;
    (void)len;
    mock_stream_wait(stream);
    mock_free(data);
}
