# One set of tests runs twice: on the mock driver (label cuda-mock) and on a GPU (label cuda).
add_library(sa2a_test_cuda OBJECT budget.c cases.c endings.c order.c paths.c ring.c runs.c
  shuffle.c)
target_include_directories(sa2a_test_cuda PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(sa2a_test_cuda PRIVATE sa2a::sa2a PkgConfig::CRITERION)

# The mock has a folder to itself, where no other program looks for libraries.
set(mock_folder ${CMAKE_CURRENT_BINARY_DIR}/mock)
add_library(sa2a_mock_cuda SHARED mock/calls.c mock/context.c mock/memory.c mock/stream.c)
target_include_directories(sa2a_mock_cuda
  PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(sa2a_mock_cuda PRIVATE Threads::Threads)
set_target_properties(sa2a_mock_cuda PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${mock_folder})

sa2a_add_suite(sa2a-test-cuda-mock driver.c mock/gpu.c)
sa2a_add_suite(sa2a-test-cuda-faults faults.c quiet.c strictness.c ring.c mock/gpu.c
  ../limits/neighbours.c)
target_link_libraries(sa2a-test-cuda-mock PRIVATE sa2a_test_cuda sa2a_mock_cuda)
target_link_libraries(sa2a-test-cuda-faults PRIVATE sa2a_mock_cuda)

set(on_mock LABELS cuda-mock ARGS --jobs 2
  ENV LD_LIBRARY_PATH=${mock_folder} TEST_WIRE=staged SA2A_SPIN_US=20)
# Each kind of rank and each path meets both ways of making progress.
set(paths loopback loopback-copy tcp tcp-copy ucx-copy)
set(modes thread caller caller thread thread)
foreach(path progress IN ZIP_LISTS paths modes)
  sa2a_add_run(cuda-mock.${path}.${progress} sa2a-test-cuda-mock ${SA2A_PATH_${path}}
    ENV SA2A_PROGRESS=${progress} ${on_mock})
endforeach()
sa2a_add_run(cuda-mock.faults sa2a-test-cuda-faults ENV TEST_WORLD=processes ${on_mock})

sa2a_add_suite(sa2a-test-cuda-absent absent.c)
target_link_libraries(sa2a-test-cuda-absent PRIVATE ${CMAKE_DL_LIBS})
sa2a_add_run(cuda-mock.absent sa2a-test-cuda-absent LABELS cuda-mock)

if(SA2A_NVCC_FOUND)
  add_subdirectory(real)
endif()
