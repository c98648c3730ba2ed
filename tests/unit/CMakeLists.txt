# Tests of parts below the public interface. The program's own copy of the library is the one that
# the harness calls.
sa2a_add_suite(unit-tests counters.c discard.c pool.c slab.c)
target_link_libraries(unit-tests PRIVATE sa2a_objects)

sa2a_add_run(unit unit-tests LABELS unit ${SA2A_PATH_loopback})
foreach(path ucx ucx-copy)
  sa2a_add_run(unit-counters-${path} unit-tests LABELS unit ARGS --filter "counters/*"
    ${SA2A_PATH_${path}})
endforeach()
