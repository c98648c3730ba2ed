if(NOT TARGET sa2a-bench)
  return()
endif()

add_executable(sa2a-bench-faulty faults.c)
target_link_libraries(sa2a-bench-faulty PRIVATE sa2a_bench_objects)
target_link_options(sa2a-bench-faulty PRIVATE
  LINKER:--wrap=payload_fill,--wrap=round_read,--wrap=packed_read)
set_target_properties(sa2a-bench-faulty PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

set(script ${CMAKE_CURRENT_SOURCE_DIR}/exchange.sh)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${script})
file(STRINGS ${script} cases REGEX "^test_[a-z_]+\\(\\)")
list(TRANSFORM cases REPLACE "^test_([a-z_]+).*" "\\1")

foreach(case IN LISTS cases)
  add_test(NAME bench.${case}
    COMMAND ${script} $<TARGET_FILE:sa2a-bench> $<TARGET_FILE:sa2a-bench-faulty> ${case})
  set_tests_properties(bench.${case} PROPERTIES LABELS bench TIMEOUT 600 PROCESSORS 2)
  if(NOT SA2A_UCX_FOUND)
    set_tests_properties(bench.${case} PROPERTIES DISABLED TRUE)
  endif()
endforeach()

# A sanitizer's shadow memory is resident too, and its allocator aborts where malloc() would fail.
if(SA2A_SANITIZE)
  set_tests_properties(bench.stream_stays_small bench.no_memory PROPERTIES DISABLED TRUE)
endif()
