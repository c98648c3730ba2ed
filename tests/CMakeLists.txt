# sa2a_add_suite(<target> <source>...): a Criterion program that has the harness and the library.
function(sa2a_add_suite target)
  add_executable(${target} ${ARGN})
  target_link_libraries(${target} PRIVATE sa2a_test_support)
  set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endfunction()

# sa2a_add_run(<name> <target> [TIMEOUT s] [LABELS l...] [ENV name=value...] [ARGS a...]
#              [NEEDS variable...]): one CTest run of a suite, disabled if a NEEDS variable is false.
function(sa2a_add_run name target)
  cmake_parse_arguments(PARSE_ARGV 2 run "" TIMEOUT "LABELS;ENV;ARGS;NEEDS")
  if(NOT run_TIMEOUT)
    set(run_TIMEOUT 600)
  endif()
  # One test at a time unless ARGS says otherwise: each has several ranks of its own.
  add_test(NAME ${name} COMMAND ${target} --jobs 1 ${run_ARGS})
  list(APPEND run_ENV SA2A_TCP_INTERFACES=lo)
  set_tests_properties(${name} PROPERTIES
    LABELS "${run_LABELS}" ENVIRONMENT "${run_ENV}" TIMEOUT ${run_TIMEOUT}
    SKIP_REGULAR_EXPRESSION "Synthesis: Tested: 0 ")
  foreach(need IN LISTS run_NEEDS)
    if(NOT ${need})
      set_tests_properties(${name} PROPERTIES DISABLED TRUE)
    endif()
  endforeach()
endfunction()

# The paths that bytes can take, as arguments of sa2a_add_run(). ThreadSanitizer cannot see into
# UCX, so only loopback has the label `threaded`. UCX copies by TCP, and on `ucx-sm` through its own
# shared memory.
set(SA2A_PATH_loopback ENV TEST_WORLD=loopback SA2A_SHARE=1 LABELS threaded)
set(SA2A_PATH_loopback-copy ENV TEST_WORLD=loopback SA2A_SHARE=0 LABELS threaded)
set(SA2A_PATH_tcp ENV TEST_WORLD=processes SA2A_SHARE=1)
set(SA2A_PATH_tcp-copy ENV TEST_WORLD=processes SA2A_SHARE=0)
set(on_ucx TEST_WORLD=processes SA2A_TRANSPORT=ucx UCX_NET_DEVICES=lo)
set(SA2A_PATH_ucx ENV ${on_ucx} SA2A_SHARE=1 NEEDS SA2A_UCX_FOUND)
set(SA2A_PATH_ucx-copy ENV ${on_ucx} SA2A_SHARE=0 NEEDS SA2A_UCX_FOUND)
set(SA2A_PATH_ucx-sm ENV ${on_ucx} SA2A_SHARE=0 UCX_TLS=all NEEDS SA2A_UCX_FOUND)

foreach(folder support contract api unit limits programs bench sim fuzz fault conformance verbs dpa cuda
               package)
  add_subdirectory(${folder})
endforeach()
