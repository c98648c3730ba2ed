enable_language(CUDA)

add_library(sa2a_test_kernels STATIC abi.cu gpu.cu)
target_include_directories(sa2a_test_kernels
  PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(sa2a_test_kernels PRIVATE ${CMAKE_DL_LIBS})
# The project's warning flags are not nvcc's.
set_target_properties(sa2a_test_kernels PROPERTIES COMPILE_OPTIONS "" CUDA_STANDARD 17)

sa2a_add_suite(sa2a-test-cuda main.c)
target_link_libraries(sa2a-test-cuda PRIVATE sa2a_test_cuda sa2a_test_kernels)
set_target_properties(sa2a-test-cuda PROPERTIES LINKER_LANGUAGE C)

foreach(path loopback loopback-copy ucx ucx-copy)
  sa2a_add_run(cuda.${path} sa2a-test-cuda ${SA2A_PATH_${path}} LABELS cuda)
endforeach()

if(TARGET sa2a-partition)
  include(../../programs/harness.cmake)
  sa2a_add_script(partition.sh cuda cuda PROGRAM=$<TARGET_FILE:sa2a-partition>)
endif()
