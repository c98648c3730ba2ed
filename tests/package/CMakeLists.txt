# These use what a user gets: an installed prefix, the Debian package, or the sources as a subproject.
if(NOT SA2A_INSTALL OR NOT SA2A_BUILD_PROGRAMS OR SA2A_SANITIZE)
  return()
endif()
# An absolute folder would have them install outside their own prefix.
foreach(folder BIN LIB INCLUDE DOC MAN)
  if(IS_ABSOLUTE ${CMAKE_INSTALL_${folder}DIR})
    return()
  endif()
endforeach()

get_directory_property(warnings COMPILE_OPTIONS)
list(JOIN warnings " " warnings)
set(environment BUILD=${PROJECT_BINARY_DIR} LIB_FOLDER=${CMAKE_INSTALL_LIBDIR} VERSION=${PROJECT_VERSION}
  CC=${CMAKE_C_COMPILER} WARNING_FLAGS=${warnings})
if(SA2A_UCX_FOUND AND SA2A_PMIX_FOUND AND SA2A_MPI_FOUND)
  list(APPEND environment LAUNCHER=${PROJECT_SOURCE_DIR}/scripts/mpirun)
endif()

foreach(topic installed consumers)
  set(script ${CMAKE_CURRENT_SOURCE_DIR}/${topic}.sh)
  sa2a_list_cases(${script} cases)
  foreach(case IN LISTS cases)
    add_test(NAME package.${case} COMMAND ${script} ${case})
    set_tests_properties(package.${case} PROPERTIES
      LABELS package ENVIRONMENT "${environment}" SKIP_RETURN_CODE 77 TIMEOUT 300)
  endforeach()
endforeach()

# The tests build these as projects of their own. This is only for the linter to find their flags.
set(examples ${PROJECT_SOURCE_DIR}/examples)
file(GLOB sources consumer/*.c ${examples}/halo/*.c ${examples}/shuffle/*.c ${examples}/unit-test/*.c)
add_library(sa2a_consumers OBJECT EXCLUDE_FROM_ALL ${sources})
target_link_libraries(sa2a_consumers PRIVATE sa2a::sa2a $<TARGET_NAME_IF_EXISTS:MPI::MPI_C>)
