# Adds the peer of `sa2a-bench device`. SA2A_RAPIDSMPF_DIR is the folder that was filled by
#   pip install --target FOLDER librapidsmpf-cu13
# The wheels' own CMake packages need CMake 4, so their headers and libraries are named here.
enable_language(CXX)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  message(FATAL_ERROR "rapidsmpf's headers need GCC 13 or later; set CMAKE_CXX_COMPILER")
endif()
set(wheels ${SA2A_RAPIDSMPF_DIR})
if(NOT EXISTS ${wheels}/librapidsmpf/lib64/librapidsmpf.so)
  message(FATAL_ERROR "SA2A_RAPIDSMPF_DIR has no librapidsmpf/lib64/librapidsmpf.so")
endif()

add_library(sa2a_bench_rapidsmpf STATIC device/rapidsmpf.cpp)
set_target_properties(sa2a_bench_rapidsmpf PROPERTIES COMPILE_OPTIONS "" CXX_STANDARD 20)
target_compile_definitions(sa2a_bench_rapidsmpf
  PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX INTERFACE BENCH_HAVE_RAPIDSMPF)
target_include_directories(sa2a_bench_rapidsmpf PRIVATE .)
target_include_directories(sa2a_bench_rapidsmpf SYSTEM BEFORE PRIVATE
  ${wheels}/librapidsmpf/include ${wheels}/librmm/include ${wheels}/librmm/include/rapids
  ${wheels}/libucxx/include ${wheels}/libucx/include ${wheels}/rapids_logger/include)
target_link_libraries(sa2a_bench_rapidsmpf PRIVATE sa2a::sa2a MPI::MPI_C CUDA::cudart_static
  ${wheels}/librapidsmpf/lib64/librapidsmpf.so ${wheels}/librmm/lib64/librmm.so
  ${wheels}/libucxx/lib64/libucxx.so ${wheels}/rapids_logger/lib64/librapids_logger.so
  ${wheels}/libucx/lib/libucp.so)

# The wheels do not say where to find each other, so the program itself has to load them all.
target_link_options(sa2a_bench_rapidsmpf INTERFACE LINKER:--no-as-needed)
target_link_libraries(sa2a_bench_objects PUBLIC sa2a_bench_rapidsmpf)
