# sa2a_add_script(<script> <prefix> <label> [name=value...]): a test for each function test_NAME of a
# script that sources harness.sh, with those variables in its environment.
function(sa2a_add_script script prefix label)
  set(environment ${ARGN} HAS_UCX=$<BOOL:${SA2A_UCX_FOUND}>)
  # ThreadSanitizer cannot see into PMIx.
  if(SA2A_PMIX_FOUND AND SA2A_MPI_FOUND AND NOT SA2A_SANITIZE MATCHES thread)
    list(APPEND environment LAUNCHER=${PROJECT_SOURCE_DIR}/scripts/mpirun)
  endif()
  cmake_path(ABSOLUTE_PATH script)
  sa2a_list_cases(${script} cases)
  foreach(case IN LISTS cases)
    add_test(NAME ${prefix}.${case} COMMAND ${script} ${case})
    set_tests_properties(${prefix}.${case} PROPERTIES
      LABELS ${label} ENVIRONMENT "${environment}" SKIP_RETURN_CODE 77 TIMEOUT 300)
  endforeach()
endfunction()
