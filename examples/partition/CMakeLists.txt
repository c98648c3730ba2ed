enable_language(CUDA)

add_library(sa2a_partition_kernels STATIC kernels.cu)
target_include_directories(sa2a_partition_kernels PRIVATE ${PROJECT_SOURCE_DIR}/include)
# These replace the project's warning flags, which are not nvcc's.
set_target_properties(sa2a_partition_kernels PROPERTIES COMPILE_OPTIONS --extended-lambda)

add_executable(sa2a-partition main.c)
target_include_directories(sa2a-partition SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
target_link_libraries(sa2a-partition PRIVATE sa2a_example_common sa2a_partition_kernels)
set_target_properties(sa2a-partition PROPERTIES LINKER_LANGUAGE C)
