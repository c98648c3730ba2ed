# The verbs core needs no libibverbs, and here no device: strict.c is its platform.
set(core ${PROJECT_SOURCE_DIR}/src/comm/verbs/core/core.c)
sa2a_add_suite(sa2a-test-verbs-core chains.c core.c host.c strict.c ${core})
target_include_directories(sa2a-test-verbs-core PRIVATE ${PROJECT_SOURCE_DIR}/src)
sa2a_add_run(verbs.core sa2a-test-verbs-core LABELS verbs)

if(NOT SA2A_VERBS_FOUND)
  return()
endif()

sa2a_add_suite(sa2a-test-verbs
  chains.c host.c memlock.c real.c settings.c transport.c ucx.c ../conformance/probe.c)
target_link_libraries(sa2a-test-verbs PRIVATE sa2a_objects)
target_compile_definitions(sa2a-test-verbs PRIVATE $<$<BOOL:${SA2A_HWLOC_FOUND}>:TEST_HAVE_HWLOC>)
sa2a_add_run(verbs.settings sa2a-test-verbs LABELS verbs ARGS --filter "settings/*")

set(programs
  VERBS=$<TARGET_FILE:sa2a-test-verbs> CONFORMANCE=$<TARGET_FILE:sa2a-test-conformance>)
# Sanitized and emulated at once, the rest would take too long.
if(NOT SA2A_SANITIZE)
  list(APPEND programs CONTRACT=$<TARGET_FILE:sa2a-test-contract>)
  if(SA2A_BUILD_PROGRAMS AND SA2A_PMIX_FOUND AND SA2A_MPI_FOUND)
    list(APPEND programs WORDCOUNT=$<TARGET_FILE:sa2a-wordcount>)
  endif()
  if(TARGET sa2a-bench)
    list(APPEND programs BENCH=$<TARGET_FILE:sa2a-bench>)
  endif()
endif()

add_test(NAME verbs.device COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/device.sh
  WORKING_DIRECTORY ${PROJECT_BINARY_DIR})
set(on_device verbs.device)
if(SA2A_UCX_FOUND AND NOT SA2A_SANITIZE)
  add_test(NAME verbs.ucx COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/device.sh ucx
    WORKING_DIRECTORY ${PROJECT_BINARY_DIR})
  list(APPEND on_device verbs.ucx)
endif()
set_tests_properties(${on_device} PROPERTIES
  LABELS verbs ENVIRONMENT "${programs}" SKIP_RETURN_CODE 77 TIMEOUT 900 RUN_SERIAL TRUE)
