#include "gpu/gpu.h"

#include "gpu/kernels.h"
#include "job.h"

#include <cuda_runtime_api.h>
#include <stdio.h>

static gpu_t gpu;

/* Host memory that kernels can write, so that reading the verdict takes no copy. */
static int *mismatch;

static void require(cudaError_t error)
{
    if (error != cudaSuccess)
        job_fail("CUDA: %s", cudaGetErrorString(error));
}

static void *device_alloc(size_t len)
{
    void *data;

    require(cudaMalloc(&data, len > 0 ? len : 1));
    return data;
}

static void device_free(void *data)
{
    require(cudaFree(data));
}

static void queue_fill(void *data, size_t len, uint64_t seed)
{
    kernels_fill(data, len, seed, gpu.stream);
    require(cudaGetLastError());
}

static void queue_check(const void *data, size_t len, uint64_t seed)
{
    kernels_check(data, len, seed, mismatch, gpu.stream);
    require(cudaGetLastError());
}

static void queue_set(void *data, int byte, size_t len)
{
    require(cudaMemsetAsync(data, byte, len, gpu.stream));
}

static void queue_copy(void *to, const void *from, size_t len)
{
    require(cudaMemcpyAsync(to, from, len, cudaMemcpyDefault, gpu.stream));
}

static bool await_stream(void)
{
    require(cudaStreamSynchronize(gpu.stream));
    bool passed = *mismatch == 0;
    *mismatch = 0;
    return passed;
}

const gpu_t *gpu_open(void)
{
    struct cudaDeviceProp properties;
    void *flag;

    if (gpu.stream != NULL)
        return &gpu;
    cudaError_t error = cudaGetDeviceProperties(&properties, 0);
    if (error != cudaSuccess)
        job_fail("device or --buffers cuda needs a GPU and its driver: %s",
                 cudaGetErrorString(error));

    gpu = (gpu_t){.alloc = device_alloc,
                  .free = device_free,
                  .fill = queue_fill,
                  .check = queue_check,
                  .set = queue_set,
                  .copy = queue_copy,
                  .wait = await_stream};
    snprintf(gpu.name, sizeof(gpu.name), "%s", properties.name);
    require(cudaStreamCreateWithFlags(&gpu.stream, cudaStreamNonBlocking));
    require(cudaHostAlloc(&flag, sizeof(*mismatch), cudaHostAllocMapped));
    mismatch = flag;

    /* A kernel is loaded at its first launch, which no timed round should pay for. */
    queue_fill(NULL, 0, 0);
    queue_check(NULL, 0, 0);
    await_stream();
    return &gpu;
}
