sa2a_add_suite(sa2a-test-limits bound.c holding.c rounds.c streaming.c)
foreach(path loopback loopback-copy tcp tcp-copy)
  foreach(progress thread caller)
    # Two at a time, since one test can spend five seconds being late.
    sa2a_add_run(limits.${path}.${progress} sa2a-test-limits ${SA2A_PATH_${path}}
      ENV SA2A_PROGRESS=${progress} LABELS limits ARGS --jobs 2)
  endforeach()
endforeach()

sa2a_add_run(limits.ucx-copy.caller sa2a-test-limits ${SA2A_PATH_ucx-copy}
  ENV SA2A_PROGRESS=caller LABELS limits ARGS --jobs 2)

sa2a_add_suite(sa2a-test-scale scale.c)
sa2a_add_run(limits.scale sa2a-test-scale LABELS limits)

# These count what a crowd costs, and simulate the clock, below the public interface.
sa2a_add_suite(sa2a-test-crowd costs.c dense.c neighbours.c quota.c refusals.c steps.c waiters.c)
target_link_libraries(sa2a-test-crowd PRIVATE sa2a_fault_rig sa2a_objects)
foreach(name sched_yield ppoll madvise)
  target_link_options(sa2a-test-crowd PRIVATE LINKER:--wrap=${name})
endforeach()
sa2a_add_run(limits.crowd sa2a-test-crowd LABELS limits ARGS --filter "!(dense)/*")

# This one uses up the descriptors that its user may have in flight, which other tests need too.
sa2a_add_run(limits.dense sa2a-test-crowd LABELS limits ARGS --filter "dense/*")
set_tests_properties(limits.dense PROPERTIES RUN_SERIAL ON)
