# The back end includes DOCA's headers by name. Here each leads to the double's own declarations.
set(headers ${CMAKE_CURRENT_BINARY_DIR}/include)
foreach(name ctx dev dpa error mmap pe rdma sync_event)
  file(CONFIGURE OUTPUT ${headers}/doca_${name}.h CONTENT "#include \"dpa/double/host_api.h\"\n")
endforeach()
foreach(name doca_dpa_dev doca_dpa_dev_buf doca_dpa_dev_rdma doca_dpa_dev_sync_event dpaintrin)
  file(CONFIGURE OUTPUT ${headers}/${name}.h CONTENT "#include \"dpa/double/device_api.h\"\n")
endforeach()

add_test(NAME dpa.riscv COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/riscv.sh ${headers})
set_tests_properties(dpa.riscv PROPERTIES LABELS dpa SKIP_RETURN_CODE 77 TIMEOUT 300)

# That script builds the runtime. This is only for the linter to find its flags.
add_library(sa2a_bare_runtime OBJECT EXCLUDE_FROM_ALL bare/runtime.c)
target_include_directories(sa2a_bare_runtime PRIVATE
  bare/include .. ${PROJECT_SOURCE_DIR}/include)
target_compile_options(sa2a_bare_runtime PRIVATE -ffreestanding)

# The double cannot share a program with the real DOCA.
if(SA2A_WITH_DOCA)
  return()
endif()

sa2a_add_suite(sa2a-test-dpa-absent absent.c)
sa2a_add_run(dpa.absent sa2a-test-dpa-absent LABELS dpa)

if(NOT SA2A_VERBS_FOUND)
  return()
endif()

add_test(NAME dpa.sdk COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/sdk.sh ${CMAKE_COMMAND} ${headers})
set_tests_properties(dpa.sdk PROPERTIES
  LABELS dpa TIMEOUT 300 ENVIRONMENT "CMAKE_GENERATOR=${CMAKE_GENERATOR}")

set(device ${PROJECT_SOURCE_DIR}/src/comm/verbs/dpa/device.c)
set(core ${PROJECT_SOURCE_DIR}/src/comm/verbs/core/core.c)

# The library as SA2A_WITH_DOCA would make it, on the double, without the two files for the card.
add_library(sa2a_dpa_double OBJECT
  double/card.c double/device.c double/dpa.c double/events.c double/maps.c double/objects.c
  double/queues.c double/rdma.c double/sockets.c double/verbs.c double/window.c double/wire.c
  ${SA2A_DOCA_HOST_SOURCES} ${PROJECT_SOURCE_DIR}/src/comm/select.c)
target_compile_definitions(sa2a_dpa_double PRIVATE SA2A_HAVE_VERBS SA2A_HAVE_DOCA)
target_include_directories(sa2a_dpa_double PUBLIC
  ${headers} .. $<TARGET_PROPERTY:sa2a_objects,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(sa2a_dpa_double PUBLIC $<TARGET_PROPERTY:sa2a_objects,LINK_LIBRARIES>)
add_dependencies(sa2a_dpa_double sa2a_objects)
set(replaced "comm/(select|verbs/(core/core|cpu|ibv))\\.c")
target_sources(sa2a_dpa_double INTERFACE $<TARGET_OBJECTS:sa2a_dpa_double>
  "$<FILTER:$<TARGET_OBJECTS:sa2a_objects>,EXCLUDE,${replaced}>")

function(add_objects name)
  add_library(${name} OBJECT ${ARGN})
  target_include_directories(${name} PRIVATE
    $<TARGET_PROPERTY:sa2a_dpa_double,INCLUDE_DIRECTORIES> ${CRITERION_INCLUDE_DIRS})
endfunction()
add_objects(sa2a_dpa_device ${device})
add_objects(sa2a_dpa_core ${core})
add_objects(sa2a_dpa_races bench.c races.c)

function(add_suite_on_double target)
  sa2a_add_suite(${target} ${ARGN})
  target_link_libraries(${target} PRIVATE sa2a_dpa_double)
endfunction()
set(device_objects $<TARGET_OBJECTS:sa2a_dpa_device>)
set(core_objects $<TARGET_OBJECTS:sa2a_dpa_core>)
set(races $<TARGET_OBJECTS:sa2a_dpa_races>)
set(on_dpa LABELS dpa ENV TEST_WORLD=processes SA2A_TRANSPORT=verbs SA2A_PROGRESS=dpa SA2A_SHARE=0
  SA2A_SPIN_US=20)

add_suite_on_double(sa2a-test-dpa
  backend.c blobs.c failures.c hca.c offload.c pingpong.c strictness.c
  ${races} ${device_objects} ${core_objects})
sa2a_add_run(dpa.backend sa2a-test-dpa ${on_dpa})

# The suites that every transport passes, from the objects that they already have.
foreach(suite contract conformance)
  add_suite_on_double(sa2a-test-dpa-${suite} ${device_objects} ${core_objects}
    "$<FILTER:$<TARGET_OBJECTS:sa2a-test-${suite}>,EXCLUDE,sanitizers>")
  add_dependencies(sa2a-test-dpa-${suite} sa2a-test-${suite})
  sa2a_add_run(dpa.${suite} sa2a-test-dpa-${suite} ${on_dpa} ARGS --jobs 2)
endforeach()

sa2a_add_run(dpa.contract.shared sa2a-test-dpa-contract ${on_dpa} ENV SA2A_SHARE=1 ARGS --jobs 2)

if(TARGET sa2a-bench)
  add_suite_on_double(sa2a-bench-dpa ${device_objects} ${core_objects})
  target_link_libraries(sa2a-bench-dpa PRIVATE sa2a_bench_objects)
  set_target_properties(sa2a-bench-dpa PROPERTIES LINKER_LANGUAGE C)
  add_test(NAME dpa.bench
    COMMAND ${PROJECT_SOURCE_DIR}/tests/bench/pingpong.sh $<TARGET_FILE:sa2a-bench-dpa> none unshared)
  set_tests_properties(dpa.bench PROPERTIES
    LABELS dpa TIMEOUT 300 ENVIRONMENT "SA2A_TRANSPORT=verbs;SA2A_PROGRESS=dpa;SA2A_SPIN_US=20")
endif()

# For each fence in <source>, races.c built without it, which passes only if it is caught.
function(add_fence_removals source other_objects)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
  get_filename_component(stem ${source} NAME_WE)
  file(READ ${source} rest)
  set(before "")
  set(count 0)
  while(rest MATCHES "    (__dpa_thread_window|sa2a_platform)_[a-z_]+\\(\\)")
    string(FIND "${rest}" "${CMAKE_MATCH_0}" start)
    string(LENGTH "${CMAKE_MATCH_0}" length)
    math(EXPR end "${start} + ${length}")
    math(EXPR count "${count} + 1")
    string(SUBSTRING "${rest}" 0 ${start} head)
    string(SUBSTRING "${rest}" ${end} -1 rest)
    set(name ${stem}-${count})
    set(mutant "${before}${head}(void)0${rest}")
    string(APPEND before "${head}${CMAKE_MATCH_0}")

    file(CONFIGURE OUTPUT without-${name}.c CONTENT "@mutant@" @ONLY)
    add_suite_on_double(sa2a-test-dpa-without-${name}
      ${CMAKE_CURRENT_BINARY_DIR}/without-${name}.c ${races} ${other_objects})
    sa2a_add_run(dpa.fence.${name} sa2a-test-dpa-without-${name} ${on_dpa})
    set_tests_properties(dpa.fence.${name} PROPERTIES PASS_REGULAR_EXPRESSION
      "objects to .*(stores|stale view)|an entry that was not there")
  endwhile()
  if(count EQUAL 0)
    message(FATAL_ERROR "no fence was found in ${source}")
  endif()
endfunction()
add_fence_removals(${device} ${core_objects})
add_fence_removals(${core} ${device_objects})
