sa2a_add_suite(sa2a-test-api arguments.c describe.c environment.c inspect.c launchers.c loopback.c
  output.c settings.c structs.c text.c)
target_compile_definitions(sa2a-test-api PRIVATE TEST_VERSION="${PROJECT_VERSION}"
  TEST_SETTINGS_PAGE="${PROJECT_SOURCE_DIR}/docs/settings.md"
  TEST_HAVE_HWLOC=$<BOOL:${SA2A_HWLOC_FOUND}>)
add_dependencies(sa2a-test-api sa2a_mock_cuda)
set(mock_driver $<TARGET_FILE_DIR:sa2a_mock_cuda>)
sa2a_add_run(api sa2a-test-api ENV TEST_WORLD=loopback LD_LIBRARY_PATH=${mock_driver} LABELS api)
sa2a_add_run(api.processes sa2a-test-api ${SA2A_PATH_tcp} LABELS api ARGS --filter "output/*")

sa2a_add_suite(sa2a-test-api-memory environment.c loopback.c no_memory.c ../fault/rig/heap.c)
target_link_libraries(sa2a-test-api-memory PRIVATE sa2a_objects)
target_link_options(sa2a-test-api-memory PRIVATE
  LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=free,--wrap=mmap,--wrap=munmap)
sa2a_add_run(api.memory sa2a-test-api-memory LABELS api)

# Each of these folders comes first in the loader's path: a PMIx that hangs, and empty libraries.
set(stand_ins ${CMAKE_CURRENT_BINARY_DIR}/stand-ins)
set(missing ${CMAKE_CURRENT_BINARY_DIR}/missing)
file(MAKE_DIRECTORY ${missing})
file(TOUCH ${missing}/libpmix.so.2 ${missing}/libhwloc.so.15 ${missing}/libibverbs.so.1)
add_library(sa2a_stuck_pmix MODULE stuck_pmix.c)
target_link_libraries(sa2a_stuck_pmix PRIVATE sa2a_loaded_headers)
set_target_properties(sa2a_stuck_pmix PROPERTIES OUTPUT_NAME pmix SUFFIX .so.2
  LIBRARY_OUTPUT_DIRECTORY ${stand_ins} EXCLUDE_FROM_ALL TRUE)
sa2a_add_suite(sa2a-test-guest environment.c guest.c)
if(SA2A_PMIX_FOUND)
  add_dependencies(sa2a-test-guest sa2a_stuck_pmix)
endif()
# Neither of these tests has a meaning under a sanitizer.
if(NOT SA2A_SANITIZE)
  sa2a_add_run(api.guest sa2a-test-guest LABELS api ARGS --filter "guest/*")
endif()
sa2a_add_run(api.stuck sa2a-test-guest LABELS api ENV LD_LIBRARY_PATH=${stand_ins}
  NEEDS SA2A_PMIX_FOUND ARGS --filter "stuck/*")
foreach(name PMIX HWLOC VERBS)
  string(TOLOWER ${name} lower)
  sa2a_add_run(api.missing.${lower} sa2a-test-guest LABELS api ENV LD_LIBRARY_PATH=${missing}
    NEEDS SA2A_${name}_FOUND ARGS --filter "missing/${lower}_*")
endforeach()

if(TARGET sa2a-info)
  add_executable(sa2a-info-damaged damage.c)
  target_link_libraries(sa2a-info-damaged PRIVATE sa2a_info)
  target_link_options(sa2a-info-damaged PRIVATE LINKER:--wrap=sample_insert_buffer
    LINKER:--wrap=paths_report LINKER:--wrap=fail_watch_end)
  set_target_properties(sa2a-info-damaged PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  include(../programs/harness.cmake)
  sa2a_add_script(info.sh info api PROGRAM=$<TARGET_FILE:sa2a-info> MOCK_DRIVER=${mock_driver}
    DAMAGED=$<TARGET_FILE:sa2a-info-damaged> HAVE_UCX=$<BOOL:${SA2A_UCX_FOUND}>)
endif()

# sa2a_add_launched(<name> <source> <variable>...): a plain program, run on three ranks by mpirun
# if every variable is true.
function(sa2a_add_launched name source)
  foreach(need IN LISTS ARGN)
    if(NOT ${need})
      sa2a_add_unbuilt(api.${name} ${need} api)
      return()
    endif()
  endforeach()
  sa2a_add_suite(sa2a-test-${name} ${source} launched.c)
  add_test(NAME api.${name}
    COMMAND ${PROJECT_SOURCE_DIR}/scripts/mpirun -n 3 $<TARGET_FILE:sa2a-test-${name}>)
  # The launchers' libraries leak by themselves.
  set_tests_properties(api.${name} PROPERTIES LABELS api TIMEOUT 150
    ENVIRONMENT "MPIRUN_TIMEOUT=120;LSAN_OPTIONS=detect_leaks=0")
endfunction()

sa2a_add_launched(pmix under_pmix.c SA2A_PMIX_FOUND SA2A_MPI_FOUND)
sa2a_add_launched(mpi under_mpi.c SA2A_MPI_FOUND)
if(TARGET sa2a-test-mpi)
  target_link_libraries(sa2a-test-mpi PRIVATE MPI::MPI_C)
endif()
