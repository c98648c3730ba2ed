/* The user's side of a test, through the CUDA runtime. The driver is not linked, so that the
 * program starts, and can skip, where there is none. */
#include "real.h"

#include <atomic>
#include <cuda.h>
#include <dlfcn.h>

/* From support/check.h, which is C only. */
extern "C" [[noreturn]] void check_fail(const char *file, int line, const char *format, ...);

#define REQUIRE(condition) \
    ((condition) ? (void)0 : check_fail(__FILE__, __LINE__, "%s is false", #condition))
#define RUNTIME(call) require_success(call, __LINE__)
#define DRIVER(name, ...) \
    REQUIRE(reinterpret_cast<decltype(&name)>(driver_symbol(#name))(__VA_ARGS__) == CUDA_SUCCESS)

struct gpu_gate {
    volatile bool open;
};

const sa2a_cuda_params_t gpu_params = {sizeof(gpu_params), 0, 0, nullptr};

namespace
{

constexpr unsigned BLOCKS = 32, THREADS = 256, N_GATES = 64;
constexpr uint64_t DELAY_NS = 100'000, GATE_DEADLINE_NS = 15'000'000'000;
constexpr size_t GRANULE = 2 << 20;

/* In pinned memory, where the host and the kernels both see it. */
struct signals {
    gpu_gate gates[N_GATES];
    volatile bool found_wrong_byte;
    volatile bool gate_never_opened;
};

__device__ uint64_t now_ns()
{
    uint64_t ns;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(ns));
    return ns;
}

__global__ void hold(const gpu_gate *gate, signals *shared)
{
    uint64_t start = now_ns();
    while (!gate->open && now_ns() - start < GATE_DEADLINE_NS)
        __nanosleep(10'000);
    if (!gate->open)
        shared->gate_never_opened = true;
}

/* Writes the bytes of pattern_fill() if `shared` is null, and otherwise expects them. */
__global__ void visit(uint8_t *data, size_t len, uint64_t seed, signals *shared)
{
    for (uint64_t start = now_ns(); now_ns() - start < DELAY_NS;)
        __nanosleep(10'000);
    for (size_t i = blockIdx.x * THREADS + threadIdx.x; i < len; i += BLOCKS * THREADS) {
        auto byte = static_cast<uint8_t>((seed + i / 8 * 0x9e3779b97f4a7c15) >> i % 8 * 8);
        if (shared == nullptr)
            data[i] = byte;
        else if (data[i] != byte)
            shared->found_wrong_byte = true;
    }
}

void require_success(cudaError_t result, int line)
{
    if (result != cudaSuccess)
        check_fail(__FILE__, line, "%s", cudaGetErrorString(result));
}

void *driver_symbol(const char *name)
{
    void *symbol = dlsym(dlopen("libcuda.so.1", RTLD_NOW), name);
    REQUIRE(symbol != nullptr);
    return symbol;
}

signals *set_up()
{
    /* Loading a kernel at its first launch would wait for one that is held. */
    cudaFuncAttributes attributes;
    RUNTIME(cudaFuncGetAttributes(&attributes, hold));
    RUNTIME(cudaFuncGetAttributes(&attributes, visit));
    signals *shared;
    RUNTIME(cudaMallocHost(&shared, sizeof(*shared)));
    memset(static_cast<void *>(shared), 0, sizeof(*shared));
    return shared;
}

signals *the_signals()
{
    static signals *const shared = set_up();
    return shared;
}

void launch_visit(sa2a_stream_t stream, const void *data, size_t len, uint64_t seed,
                  signals *shared)
{
    auto *bytes = static_cast<uint8_t *>(const_cast<void *>(data));
    visit<<<BLOCKS, THREADS, 0, stream>>>(bytes, len, seed, shared);
    RUNTIME(cudaGetLastError());
}

size_t whole_granules(size_t len)
{
    return (len + GRANULE - 1) / GRANULE * GRANULE;
}

void *vmm_alloc(size_t size)
{
    CUmemAllocationProp kind = {};
    kind.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    kind.location = {CU_MEM_LOCATION_TYPE_DEVICE, gpu_params.device};
    CUmemAccessDesc access = {kind.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemGenericAllocationHandle handle;
    CUdeviceptr base;
    DRIVER(cuMemCreate, &handle, size, &kind, 0);
    DRIVER(cuMemAddressReserve, &base, size, 0, 0, 0);
    DRIVER(cuMemMap, base, size, 0, handle, 0);
    DRIVER(cuMemSetAccess, base, size, &access, 1);
    DRIVER(cuMemRelease, handle);
    return reinterpret_cast<void *>(base);
}

} // namespace

const char *gpu_absence(void)
{
    int count;
    cudaError_t result = cudaGetDeviceCount(&count);
    return result == cudaSuccess ? nullptr : cudaGetErrorString(result);
}

const void *gpu_current_context(void)
{
    CUcontext context;
    DRIVER(cuCtxGetCurrent, &context);
    return context;
}

/* A real driver keeps no account of waits. One that matters meets a gate's deadline. */
void gpu_allow_waits(void)
{
}

/* Leaks are for compute-sanitizer to find. */
void gpu_check_leaks(void)
{
}

sa2a_stream_t gpu_stream_create(int device)
{
    cudaStream_t stream;
    RUNTIME(cudaSetDevice(device));
    the_signals();
    RUNTIME(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    return stream;
}

sa2a_stream_t gpu_stream_per_thread(void)
{
    return cudaStreamPerThread;
}

void gpu_stream_wait(sa2a_stream_t stream)
{
    RUNTIME(cudaStreamSynchronize(stream));
    REQUIRE(!the_signals()->gate_never_opened);
    REQUIRE(!the_signals()->found_wrong_byte);
}

void gpu_stream_destroy(sa2a_stream_t stream)
{
    gpu_stream_wait(stream);
    RUNTIME(cudaStreamDestroy(stream));
}

gpu_gate_t *gpu_hold(sa2a_stream_t stream)
{
    static std::atomic<unsigned> n_gates;
    unsigned index = n_gates++;
    REQUIRE(index < N_GATES);
    gpu_gate *gate = &the_signals()->gates[index];
    hold<<<1, 1, 0, stream>>>(gate, the_signals());
    RUNTIME(cudaGetLastError());
    return gate;
}

void gpu_open(gpu_gate_t *gate)
{
    REQUIRE(!the_signals()->gate_never_opened);
    gate->open = true;
}

void gpu_fill(sa2a_stream_t stream, void *data, size_t len, uint64_t seed)
{
    launch_visit(stream, data, len, seed, nullptr);
}

void gpu_verify(sa2a_stream_t stream, const void *data, size_t len, uint64_t seed)
{
    launch_visit(stream, data, len, seed, the_signals());
}

bool gpu_write_faults(sa2a_stream_t stream, const void *data)
{
    launch_visit(stream, data, 1, 0, nullptr);
    return cudaStreamSynchronize(stream) != cudaSuccess;
}

void *gpu_alloc(gpu_allocator_t allocator, size_t len, sa2a_stream_t stream)
{
    if (allocator == GPU_VMM)
        return vmm_alloc(whole_granules(len));
    void *data;
    RUNTIME(allocator == GPU_MALLOC    ? cudaMalloc(&data, len)
            : allocator == GPU_POOL    ? cudaMallocAsync(&data, len, stream)
            : allocator == GPU_MANAGED ? cudaMallocManaged(&data, len)
                                       : cudaMallocHost(&data, len));
    return data;
}

void gpu_free(gpu_allocator_t allocator, void *data, size_t len, sa2a_stream_t stream)
{
    if (allocator == GPU_POOL) {
        RUNTIME(cudaFreeAsync(data, stream));
        return;
    }
    gpu_stream_wait(stream);
    if (allocator == GPU_VMM) {
        DRIVER(cuMemUnmap, reinterpret_cast<CUdeviceptr>(data), whole_granules(len));
        DRIVER(cuMemAddressFree, reinterpret_cast<CUdeviceptr>(data), whole_granules(len));
    } else {
        RUNTIME(allocator == GPU_PINNED ? cudaFreeHost(data) : cudaFree(data));
    }
}

void gpu_capture_begin(sa2a_stream_t stream)
{
    RUNTIME(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
}

void gpu_capture_end(sa2a_stream_t stream)
{
    cudaGraph_t graph;
    RUNTIME(cudaStreamEndCapture(stream, &graph));
    RUNTIME(cudaGraphDestroy(graph));
}
