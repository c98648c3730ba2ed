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

if(TARGET sa2a-info)
  include(../programs/harness.cmake)
  sa2a_add_script(info.sh info api PROGRAM=$<TARGET_FILE:sa2a-info> MOCK_DRIVER=${mock_driver}
    HAVE_UCX=$<BOOL:${SA2A_UCX_FOUND}>)
endif()

# sa2a_add_launched(<name> <source> <variable>...): a plain program, run on three ranks by mpirun
# if every variable is true.
function(sa2a_add_launched name source)
  foreach(need IN LISTS ARGN)
    if(NOT ${need})
      add_test(NAME api.${name} COMMAND false)
      set_tests_properties(api.${name} PROPERTIES LABELS api DISABLED TRUE)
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
