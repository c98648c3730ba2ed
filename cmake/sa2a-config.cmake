# find_package(sa2a) gives sa2a::sa2a, the shared library, and sa2a::static. It has no components.
foreach(component IN LISTS sa2a_FIND_COMPONENTS)
  if(sa2a_FIND_REQUIRED_${component})
    set(sa2a_FOUND FALSE)
    set(sa2a_NOT_FOUND_MESSAGE "sa2a has no components, and ${component} was asked for")
    return()
  endif()
endforeach()

# The targets find the prefix from their file's path, which a link such as /lib would mislead.
get_filename_component(_sa2a_targets "${CMAKE_CURRENT_LIST_DIR}/sa2a-targets.cmake" REALPATH)
include("${_sa2a_targets}")
unset(_sa2a_targets)
