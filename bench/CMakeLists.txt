if(NOT SA2A_MPI_FOUND)
  message(STATUS "sa2a: sa2a-bench left out: it needs MPI")
  return()
endif()

# Objects, so that the tests can link the same code with faults put in between.
add_library(sa2a_bench_objects OBJECT
  args.c buffer.c chunk_memory.c clock.c fault.c job.c library.c machine.c main.c payload.c row.c
  traffic.c
  device/command.c device/sa2a.c
  exchange/command.c exchange/halo.c exchange/method.c exchange/options.c exchange/packed.c
  exchange/pattern.c exchange/report.c exchange/round.c exchange/timing.c exchange/trial.c
  exchange/workload.c
  exchange/methods/alltoallv.c exchange/methods/collective.c exchange/methods/floor.c
  exchange/methods/perchunk.c exchange/methods/probing.c exchange/methods/sa2a.c
  exchange/methods/persistent.c exchange/methods/plan.c exchange/methods/ucc.c
  items/command.c items/mpi.c items/sa2a.c
  shuffle/command.c shuffle/lineitem.c
  overlap/command.c overlap/mpi.c overlap/sa2a.c overlap/trial.c
  pingpong/command.c pingpong/device_copy.c pingpong/end.c pingpong/loopback.c pingpong/mpi.c
  pingpong/options.c pingpong/report.c pingpong/sa2a.c pingpong/samples.c pingpong/tally.c
  pingpong/trial.c
  scale/command.c spill/command.c threads/command.c threads/crew.c)
target_include_directories(sa2a_bench_objects PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(sa2a_bench_objects PUBLIC sa2a::sa2a sa2a_mtx MPI::MPI_C Threads::Threads m)

# GCC leaves these loops scalar at -O2, and their time would then hide the methods' differences.
set_source_files_properties(payload.c PROPERTIES COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug>>:-O3>)

# The UCC beside the MPI in use comes first, since a process can hold only one UCX for both.
find_path(SA2A_UCC_INCLUDE_DIR ucc/api/ucc.h HINTS ${MPI_C_INCLUDE_DIRS})
if(SA2A_UCC_INCLUDE_DIR)
  find_library(SA2A_UCC_LIBRARY ucc HINTS ${SA2A_UCC_INCLUDE_DIR}/../lib)
endif()
if(SA2A_UCC_LIBRARY)
  target_include_directories(sa2a_bench_objects SYSTEM PRIVATE ${SA2A_UCC_INCLUDE_DIR})
  target_compile_definitions(sa2a_bench_objects PRIVATE BENCH_HAVE_UCC)
  target_link_libraries(sa2a_bench_objects PUBLIC ${SA2A_UCC_LIBRARY})
endif()

if(SA2A_NVCC_FOUND)
  enable_language(CUDA)
  find_package(CUDAToolkit REQUIRED)

  # The project's warnings are a C compiler's, which nvcc does not take.
  add_library(sa2a_bench_kernels OBJECT gpu/kernels.cu)
  set_target_properties(sa2a_bench_kernels PROPERTIES COMPILE_OPTIONS "")
  target_include_directories(sa2a_bench_kernels PRIVATE . ${PROJECT_SOURCE_DIR}/include)

  # The static runtime looks for the driver at its first call, so the program starts without one.
  add_library(sa2a_bench_gpu STATIC gpu/gpu.c $<TARGET_OBJECTS:sa2a_bench_kernels>)
  target_link_libraries(sa2a_bench_gpu PRIVATE CUDA::cudart_static stdc++)
  target_compile_definitions(sa2a_bench_gpu INTERFACE BENCH_HAVE_CUDA)

  set(SA2A_RAPIDSMPF_DIR "" CACHE PATH "Where pip put librapidsmpf, the peer of sa2a-bench device")
  if(SA2A_RAPIDSMPF_DIR)
    include(device/rapidsmpf.cmake)
  endif()
else()
  add_library(sa2a_bench_gpu STATIC gpu/absent.c)
endif()
target_include_directories(sa2a_bench_gpu PRIVATE .)
target_link_libraries(sa2a_bench_gpu PRIVATE sa2a::sa2a)
target_link_libraries(sa2a_bench_objects PUBLIC sa2a_bench_gpu)

add_executable(sa2a-bench)
target_link_libraries(sa2a-bench PRIVATE sa2a_bench_objects)
set_target_properties(sa2a-bench PROPERTIES LINKER_LANGUAGE C)
