# sa2a_add_unbuilt(<name> <variable> <label>...): stands in for a test that this build cannot have,
# since that variable is false. It is skipped, or fails where software may not be lacking.
function(sa2a_add_unbuilt name variable)
  add_test(NAME ${name} COMMAND bash -c "source \"$0\" && skip software '${variable} is false'"
    ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/skip.bash)
  set_tests_properties(${name} PROPERTIES LABELS "${ARGN}" SKIP_RETURN_CODE 77)
endfunction()

# sa2a_add_run(<name> <target> [TIMEOUT s] [LABELS l...] [ENV name=value...] [ARGS a...]
#              [NEEDS variable...]): one CTest run of a suite, if every NEEDS variable is true.
function(sa2a_add_run name target)
  cmake_parse_arguments(PARSE_ARGV 2 run "" TIMEOUT "LABELS;ENV;ARGS;NEEDS")
  foreach(need IN LISTS run_NEEDS)
    if(NOT ${need})
      sa2a_add_unbuilt(${name} ${need} ${run_LABELS})
      return()
    endif()
  endforeach()
  if(NOT run_TIMEOUT)
    set(run_TIMEOUT 600)
  endif()
  # One test at a time unless ARGS says otherwise: each has several ranks of its own.
  add_test(NAME ${name} COMMAND ${target} --jobs 1 ${run_ARGS})
  list(APPEND run_ENV SA2A_TCP_INTERFACES=lo)
  # A run that tests nothing is skipped if it lacked something. Otherwise its filter is wrong.
  set(tested_nothing "Synthesis: Tested: 0 ")
  set_tests_properties(${name} PROPERTIES
    LABELS "${run_LABELS}" ENVIRONMENT "${run_ENV}" TIMEOUT ${run_TIMEOUT} SKIP_RETURN_CODE 77
    SKIP_REGULAR_EXPRESSION "skipped for lack of .*${tested_nothing}"
    FAIL_REGULAR_EXPRESSION "${tested_nothing}")
endfunction()
