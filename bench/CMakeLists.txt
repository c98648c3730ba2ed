if(NOT SA2A_MPI_FOUND)
  message(STATUS "sa2a: sa2a-bench left out: it needs MPI")
  return()
endif()

# Objects, so that the tests can link the same code with faults put in between.
add_library(sa2a_bench_objects OBJECT
  args.c buffer.c job.c library.c machine.c main.c payload.c row.c
  exchange/command.c exchange/halo.c exchange/method.c exchange/options.c exchange/packed.c
  exchange/pattern.c exchange/report.c exchange/round.c exchange/timing.c exchange/trial.c
  exchange/workload.c
  exchange/methods/collective.c exchange/methods/floor.c exchange/methods/perchunk.c
  exchange/methods/probing.c exchange/methods/sa2a.c)
target_include_directories(sa2a_bench_objects PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(sa2a_bench_objects PUBLIC sa2a::sa2a sa2a_mtx MPI::MPI_C m)

# GCC leaves these loops scalar at -O2, and their time would then hide the methods' differences.
set_source_files_properties(payload.c PROPERTIES COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug>>:-O3>)

add_executable(sa2a-bench)
target_link_libraries(sa2a-bench PRIVATE sa2a_bench_objects)
