# Makes sa2a::sa2a and sa2a::static from sa2a_objects.
include(${CMAKE_CURRENT_LIST_DIR}/Optimise.cmake)

add_library(sa2a SHARED)
add_library(sa2a::sa2a ALIAS sa2a)
add_library(sa2a_static STATIC)
add_library(sa2a::static ALIAS sa2a_static)
sa2a_build_from(sa2a_objects sa2a sa2a_static)
foreach(library sa2a sa2a_static)
  target_include_directories(${library} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
endforeach()

# UCX and atexit() keep pointers into the code, so whatever holds it must not be unloaded.
set(stay_loaded -Wl,-z,nodelete)

get_target_property(dependencies sa2a_objects LINK_LIBRARIES)
set(version_script ${PROJECT_SOURCE_DIR}/src/sa2a.map)
target_link_libraries(sa2a PRIVATE ${dependencies})
# Those outside the system's folders become its run path, where dlopen() looks too.
target_link_directories(sa2a PRIVATE ${SA2A_LOADED_LIBRARY_DIRS})
target_link_options(sa2a PRIVATE ${stay_loaded} LINKER:--version-script=${version_script})
# The interface only grows, so the soname does not follow the version.
set_target_properties(sa2a PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION 0 LINK_DEPENDS ${version_script})

set_target_properties(sa2a_static PROPERTIES OUTPUT_NAME sa2a EXPORT_NAME static)
target_link_libraries(sa2a_static INTERFACE "$<BUILD_INTERFACE:${dependencies}>")
target_link_options(sa2a_static INTERFACE ${stay_loaded})
if(NOT SA2A_INSTALL)
  set_target_properties(sa2a_static PROPERTIES EXCLUDE_FROM_ALL TRUE)
endif()
