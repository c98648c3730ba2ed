if(NOT TARGET sa2a-bench)
  return()
endif()

add_executable(sa2a-bench-faulty faults.c)
target_link_libraries(sa2a-bench-faulty PRIVATE sa2a_bench_objects)
target_link_options(sa2a-bench-faulty PRIVATE
  LINKER:--wrap=payload_fill,--wrap=round_read,--wrap=packed_read,--wrap=tally_read
  LINKER:--wrap=sa2a_insert,--wrap=sa2a_pusher_push,--wrap=sa2a_partition_next
  LINKER:--wrap=sa2a_insert_slowly,--wrap=sa2a_arrow_insert,--wrap=device_place
  $<$<BOOL:${SA2A_NVCC_FOUND}>:LINKER:--wrap=kernels_fill>)
set_target_properties(sa2a-bench-faulty PROPERTIES
  LINKER_LANGUAGE C RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

set(features
  BENCH_HAS_CUDA=$<BOOL:${SA2A_NVCC_FOUND}> BENCH_HAS_UCC=$<BOOL:${SA2A_UCC_LIBRARY}>)

foreach(topic exchange items pingpong threads overlap scale spill shuffle buffers script)
  set(script ${CMAKE_CURRENT_SOURCE_DIR}/${topic}.sh)
  sa2a_list_cases(${script} cases)
  # A sanitizer's shadow memory is resident too, and its allocator aborts where malloc() would fail.
  if(SA2A_SANITIZE)
    list(REMOVE_ITEM cases stream_stays_small no_memory)
  endif()
  foreach(case IN LISTS cases)
    set(test bench.${topic}.${case})
    add_test(NAME ${test}
      COMMAND ${script} $<TARGET_FILE:sa2a-bench> $<TARGET_FILE:sa2a-bench-faulty> ${case})
    set_tests_properties(${test} PROPERTIES
      LABELS bench ENVIRONMENT "${features}" TIMEOUT 600 SKIP_RETURN_CODE 77)
    if(case MATCHES "^gpu_")
      set_property(TEST ${test} APPEND PROPERTY LABELS cuda)
    endif()
  endforeach()
endforeach()
