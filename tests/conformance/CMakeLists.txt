# One suite for every transport. It works below the public interface, so the program has its own
# copy of the library. tests/verbs runs it on verbs.
sa2a_add_suite(sa2a-test-conformance endpoints.c hosts.c probe.c)
target_link_libraries(sa2a-test-conformance PRIVATE sa2a_objects)

foreach(path loopback-copy tcp-copy ucx-copy ucx-sm)
  foreach(progress thread caller)
    sa2a_add_run(conformance.${path}.${progress} sa2a-test-conformance ${SA2A_PATH_${path}}
      ENV SA2A_PROGRESS=${progress} LABELS conformance)
  endforeach()
endforeach()
