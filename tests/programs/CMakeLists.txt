if(NOT SA2A_BUILD_PROGRAMS)
  return()
endif()

set(SA2A_TEST_MATRICES "" CACHE PATH
  "Folder of the SuiteSparse matrices to test with; if empty, TEST_MATRICES at test time")

set(environment "")
if(SA2A_TEST_MATRICES)
  list(APPEND environment TEST_MATRICES=${SA2A_TEST_MATRICES})
endif()
# ThreadSanitizer cannot see into UCX.
if(SA2A_UCX_FOUND AND SA2A_PMIX_FOUND AND SA2A_MPI_FOUND AND NOT SA2A_SANITIZE MATCHES thread)
  list(APPEND environment LAUNCHER=${PROJECT_SOURCE_DIR}/scripts/mpirun)
endif()

foreach(program wordcount spmv)
  set(script ${CMAKE_CURRENT_SOURCE_DIR}/${program}.sh)
  sa2a_list_cases(${script} names)
  foreach(name IN LISTS names)
    add_test(NAME ${program}.${name} COMMAND ${script} ${name})
    set_tests_properties(${program}.${name} PROPERTIES
      LABELS programs SKIP_RETURN_CODE 77 TIMEOUT 300
      ENVIRONMENT "PROGRAM=$<TARGET_FILE:sa2a-${program}>;${environment}")
  endforeach()
endforeach()
