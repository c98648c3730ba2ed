include(support/runs.cmake)

# sa2a_add_suite(<target> <source>...): a Criterion program that has the harness and the library.
function(sa2a_add_suite target)
  add_executable(${target} ${ARGN})
  target_link_libraries(${target} PRIVATE sa2a_test_support)
  set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endfunction()

# The folders leave out whole suites for want of these, which must not go unnoticed.
set(wanted UCX VERBS PMIX HWLOC MPI)
if(NOT SA2A_SANITIZE)
  list(APPEND wanted NVCC)
endif()
foreach(name IN LISTS wanted)
  if(NOT SA2A_${name}_FOUND)
    string(TOLOWER ${name} lower)
    sa2a_add_unbuilt(harness.built_with_${lower} SA2A_${name}_FOUND harness)
  endif()
endforeach()

# The paths that bytes can take, as arguments of sa2a_add_run(). UCX copies by TCP, and on `ucx-sm`
# through its own shared memory.
set(SA2A_PATH_loopback ENV TEST_WORLD=loopback SA2A_SHARE=1)
set(SA2A_PATH_loopback-copy ENV TEST_WORLD=loopback SA2A_SHARE=0)
set(SA2A_PATH_tcp ENV TEST_WORLD=processes SA2A_SHARE=1)
set(SA2A_PATH_tcp-copy ENV TEST_WORLD=processes SA2A_SHARE=0)
set(on_ucx TEST_WORLD=processes SA2A_TRANSPORT=ucx UCX_NET_DEVICES=lo)
set(SA2A_PATH_ucx ENV ${on_ucx} SA2A_SHARE=1 NEEDS SA2A_UCX_FOUND)
set(SA2A_PATH_ucx-copy ENV ${on_ucx} SA2A_SHARE=0 NEEDS SA2A_UCX_FOUND)
set(SA2A_PATH_ucx-sm ENV ${on_ucx} SA2A_SHARE=0 UCX_TLS=all NEEDS SA2A_UCX_FOUND)

foreach(folder support harness contract api unit limits programs bench sim fuzz fault memory
               conformance verbs dpa cuda shuffle arrow python package)
  add_subdirectory(${folder})
endforeach()
