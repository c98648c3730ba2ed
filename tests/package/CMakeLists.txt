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
include(../programs/harness.cmake)
foreach(topic installed consumers guards)
  sa2a_add_script(${topic}.sh package package
    BUILD=${PROJECT_BINARY_DIR} LIB_FOLDER=${CMAKE_INSTALL_LIBDIR} DOC_FOLDER=${CMAKE_INSTALL_DOCDIR}
    VERSION=${PROJECT_VERSION} CC=${CMAKE_C_COMPILER} WARNING_FLAGS=${warnings})
endforeach()

# The tests build these as projects of their own. This is only for the linter to find their flags.
set(examples ${PROJECT_SOURCE_DIR}/examples)
file(GLOB sources headers.c consumer/*.c ${examples}/halo/*.c ${examples}/shuffle/*.c ${examples}/unit-test/*.c
  ${examples}/join/*.c)
add_library(sa2a_consumers OBJECT EXCLUDE_FROM_ALL ${sources})
target_link_libraries(sa2a_consumers PRIVATE sa2a::sa2a $<TARGET_NAME_IF_EXISTS:MPI::MPI_C>)
