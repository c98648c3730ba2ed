# Adds the DPA back end to sa2a_objects. Unlike the other options, this one fails without what it needs.
option(SA2A_WITH_DOCA "Build the experimental offload to a BlueField's DPA" OFF)

set(here ${CMAKE_CURRENT_LIST_DIR})
set(host_sources ${here}/dpa.c)
set(SA2A_DOCA_HOST_SOURCES ${host_sources} PARENT_SCOPE)
if(NOT SA2A_WITH_DOCA)
  return()
endif()

set(SA2A_DOCA_ROOT /opt/mellanox/doca CACHE PATH "Where the DOCA SDK is installed")
set(SA2A_DPA_CPUS nv-dpa-bf3,nv-dpa-cx7,nv-dpa-cx8 CACHE STRING "The targets, as for dpacc -mcpu=")
if(NOT SA2A_VERBS_FOUND)
  message(FATAL_ERROR "sa2a: the DPA (SA2A_WITH_DOCA) needs the verbs transport")
endif()

file(GLOB pc_folders ${SA2A_DOCA_ROOT}/lib*/pkgconfig ${SA2A_DOCA_ROOT}/lib/*/pkgconfig
  ${SA2A_DOCA_ROOT}/../flexio/lib/pkgconfig)
list(JOIN pc_folders : pc_path)
set(ENV{PKG_CONFIG_PATH} "${pc_path}:$ENV{PKG_CONFIG_PATH}")
pkg_check_modules(SA2A_DOCA QUIET IMPORTED_TARGET GLOBAL doca-common>=3.0 doca-dpa doca-rdma libflexio)
find_program(SA2A_DPACC dpacc HINTS ${SA2A_DOCA_ROOT}/tools)
if(NOT SA2A_DOCA_FOUND OR NOT SA2A_DPACC)
  message(FATAL_ERROR "sa2a: the DPA (SA2A_WITH_DOCA) needs DOCA 3.0 or later with dpacc, which "
    "is not in SA2A_DOCA_ROOT (${SA2A_DOCA_ROOT})")
endif()
message(STATUS "sa2a: DOCA found")
pkg_get_variable(doca_libdir doca-dpa libdir)

# From DOCA 3.2, an application states the features that it needs.
find_program(SA2A_DPA_ATTRIBUTES dpa-app-attributes2blob HINTS ${SA2A_DOCA_ROOT}/tools)
if(SA2A_DPA_ATTRIBUTES)
  set(blob ${CMAKE_CURRENT_BINARY_DIR}/sa2a_dpa.blob)
  set(make_blob COMMAND ${SA2A_DPA_ATTRIBUTES} ${here}/attributes.yaml ${blob})
  set(use_blob --dpa-proc-attr=${blob})
endif()

# dpacc makes a host archive that holds the device's image and a stub for each entry point.
set(archive ${CMAKE_CURRENT_BINARY_DIR}/sa2a_dpa.a)
set(device_sources ${here}/device.c ${here}/../core/core.c)
file(GLOB device_headers ${here}/shared.h ${here}/../core/*.h)
add_custom_command(OUTPUT ${archive} ${make_blob}
  COMMAND ${SA2A_DPACC} ${device_sources} -o ${archive} -mcpu=${SA2A_DPA_CPUS} -hostcc=gcc
    "-hostcc-options=-fPIC -Wno-deprecated-declarations -DFLEXIO_ALLOW_EXPERIMENTAL_API"
    "--devicecc-options=-O2 -Wall -Wextra -Wno-deprecated-declarations -DDOCA_ALLOW_EXPERIMENTAL_API -DFLEXIO_DEV_ALLOW_EXPERIMENTAL_API"
    --app-name=sa2a_dpa_app "-device-libs=-L${doca_libdir} -ldoca_dpa_dev -ldoca_dpa_dev_comm"
    -flto -I${SA2A_DOCA_ROOT}/include -I${PROJECT_SOURCE_DIR}/src ${use_blob}
  DEPENDS ${device_sources} ${device_headers} ${here}/attributes.yaml VERBATIM)
add_custom_target(sa2a_dpa_image DEPENDS ${archive})

add_library(sa2a_dpa STATIC IMPORTED GLOBAL)
set_target_properties(sa2a_dpa PROPERTIES IMPORTED_LOCATION ${archive}
  INTERFACE_LINK_OPTIONS LINKER:--exclude-libs,sa2a_dpa.a)
add_dependencies(sa2a_dpa sa2a_dpa_image)

target_sources(sa2a_objects PRIVATE ${host_sources})
target_link_libraries(sa2a_objects PUBLIC sa2a_dpa PkgConfig::SA2A_DOCA)
target_compile_definitions(sa2a_objects PRIVATE SA2A_HAVE_DOCA DOCA_ALLOW_EXPERIMENTAL_API)
