/* Compiles only if sa2a's own declarations of the driver agree with the toolkit's. */
#include "memory/cuda/driver.h"

#include <cuda.h>
#include <type_traits>

/* Two parameters are passed alike if they are as wide, and so is what they both point to. */
template <class A, class B> constexpr bool alike()
{
    using a = std::remove_cv_t<std::remove_pointer_t<A>>;
    using b = std::remove_cv_t<std::remove_pointer_t<B>>;
    if constexpr (std::is_pointer_v<A> && std::is_pointer_v<B> && !std::is_same_v<a, b> &&
                  !std::is_void_v<a> && !std::is_void_v<b>)
        return sizeof(a) == sizeof(b);
    else
        return sizeof(A) == sizeof(B);
}

template <class... A, class... B> constexpr bool agree(CUresult (*)(A...), int (*)(B...))
{
    return (alike<A, B>() && ...);
}

#define SAME_CALL(name, parameters) \
    static_assert(agree(name, static_cast<int(*) parameters>(nullptr)), #name);
#define SAME_VALUE(ours, theirs) static_assert(int{SA2A_CU_##ours} == int{theirs}, #ours)
#define SAME_FIELD(type, field, their_type, their_field)                            \
    static_assert(sizeof(type) == sizeof(their_type) &&                             \
                      offsetof(type, field) == offsetof(their_type, their_field) && \
                      sizeof(type{}.field) == sizeof(their_type{}.their_field),     \
                  #field)

SA2A_CU_FUNCTIONS(SAME_CALL)

SAME_VALUE(SUCCESS, CUDA_SUCCESS);
SAME_VALUE(OUT_OF_MEMORY, CUDA_ERROR_OUT_OF_MEMORY);
SAME_VALUE(NOT_READY, CUDA_ERROR_NOT_READY);
SAME_VALUE(ATTRIBUTE_VMM, CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED);
SAME_VALUE(ATTRIBUTE_POSIX_FD, CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED);
SAME_VALUE(ATTRIBUTE_VMM_RDMA, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED);
SAME_VALUE(STREAM_NON_BLOCKING, CU_STREAM_NON_BLOCKING);
SAME_VALUE(CAPTURE_RELAXED, CU_STREAM_CAPTURE_MODE_RELAXED);
SAME_VALUE(EVENT_DISABLE_TIMING, CU_EVENT_DISABLE_TIMING);
SAME_VALUE(REGISTER_PORTABLE, CU_MEMHOSTREGISTER_PORTABLE);
SAME_VALUE(ALLOCATION_PINNED, CU_MEM_ALLOCATION_TYPE_PINNED);
SAME_VALUE(HANDLE_POSIX_FD, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
SAME_VALUE(LOCATION_DEVICE, CU_MEM_LOCATION_TYPE_DEVICE);
SAME_VALUE(GRANULARITY_RECOMMENDED, CU_MEM_ALLOC_GRANULARITY_RECOMMENDED);
SAME_VALUE(ACCESS_READ, CU_MEM_ACCESS_FLAGS_PROT_READ);
SAME_VALUE(ACCESS_READ_WRITE, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);

SAME_FIELD(sa2a_cu_location_t, type, CUmemLocation, type);
SAME_FIELD(sa2a_cu_location_t, id, CUmemLocation, id);
SAME_FIELD(sa2a_cu_access_t, location, CUmemAccessDesc, location);
SAME_FIELD(sa2a_cu_access_t, flags, CUmemAccessDesc, flags);
SAME_FIELD(sa2a_cu_allocation_t, type, CUmemAllocationProp, type);
SAME_FIELD(sa2a_cu_allocation_t, handle_types, CUmemAllocationProp, requestedHandleTypes);
SAME_FIELD(sa2a_cu_allocation_t, location, CUmemAllocationProp, location);
SAME_FIELD(sa2a_cu_allocation_t, rdma_capable, CUmemAllocationProp,
           allocFlags.gpuDirectRDMACapable);

#if CUDA_VERSION >= 13000
SA2A_CU_OPTIONAL_FUNCTIONS(SAME_CALL)
SAME_VALUE(SOURCE_IN_STREAM_ORDER, CU_MEMCPY_SRC_ACCESS_ORDER_STREAM);
SAME_FIELD(sa2a_cu_copy_attributes_t, source_order, CUmemcpyAttributes, srcAccessOrder);
SAME_FIELD(sa2a_cu_copy_attributes_t, flags, CUmemcpyAttributes, flags);
#endif
