# Tests of parts below the public interface. The program's own copy of the library is the one that
# the harness calls.
sa2a_add_suite(sa2a-test-unit cache.c counters.c cpu.c credit.c discard.c dozing.c frame.c
  pipe.c pool.c postbox.c replay.c ring.c slab.c timers.c)
target_link_libraries(sa2a-test-unit PRIVATE sa2a_objects)

sa2a_add_run(unit sa2a-test-unit LABELS unit ${SA2A_PATH_loopback})
foreach(path tcp tcp-copy ucx-copy)
  sa2a_add_run(unit-counters-${path} sa2a-test-unit LABELS unit ARGS --filter "counters/*"
    ${SA2A_PATH_${path}})
endforeach()
sa2a_add_run(unit-needed sa2a-test-unit LABELS unit ARGS --filter "needed/*" ${SA2A_PATH_tcp-copy})
sa2a_add_run(unit-needed-ring sa2a-test-unit LABELS unit ARGS --filter "needed_for_a_ring/*"
  ${SA2A_PATH_tcp})
