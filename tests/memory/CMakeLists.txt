sa2a_add_suite(sa2a-test-memory kinds.c service.c soak.c)
target_link_libraries(sa2a-test-memory PRIVATE sa2a_fault_rig)

sa2a_add_run(memory.tcp.thread sa2a-test-memory ${SA2A_PATH_tcp}
  ENV SA2A_PROGRESS=thread LABELS limits)
sa2a_add_run(memory.tcp-copy.caller sa2a-test-memory ${SA2A_PATH_tcp-copy}
  ENV SA2A_PROGRESS=caller LABELS limits)
sa2a_add_run(memory.loopback.caller sa2a-test-memory ${SA2A_PATH_loopback}
  ENV SA2A_PROGRESS=caller LABELS limits ARGS --filter "kinds/*")
sa2a_add_run(memory.ucx-copy.thread sa2a-test-memory ${SA2A_PATH_ucx-copy}
  ENV SA2A_PROGRESS=thread LABELS limits ARGS --filter "kinds/one_huge_round*")
