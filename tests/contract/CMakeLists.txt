sa2a_add_suite(sa2a-test-contract
  bootstrap.c callbacks.c cancel.c completion.c discovery.c errors.c event_loop.c graphs.c
  inserting.c lifetime.c misuse.c op_ids.c paths.c plans.c reading.c sizes.c streaming.c threads.c)

# These add nothing that depends on the path, so they run on fewer.
sa2a_add_suite(sa2a-test-collectives groups.c inlining.c items.c packing.c teams.c)
foreach(run loopback.thread loopback-copy.caller tcp.caller tcp-copy.thread)
  string(REPLACE "." ";" parts ${run})
  list(POP_FRONT parts path progress)
  sa2a_add_run(contract.collectives.${run} sa2a-test-collectives ${SA2A_PATH_${path}}
    ENV SA2A_PROGRESS=${progress} LABELS contract ARGS --jobs 2)
endforeach()

foreach(path loopback loopback-copy tcp tcp-copy ucx-copy)
  foreach(progress thread caller)
    sa2a_add_run(contract.${path}.${progress} sa2a-test-contract ${SA2A_PATH_${path}}
      ENV SA2A_PROGRESS=${progress} LABELS contract ARGS --jobs 2)
  endforeach()
endforeach()
sa2a_add_run(contract.ucx.caller sa2a-test-contract ${SA2A_PATH_ucx}
  ENV SA2A_PROGRESS=caller LABELS contract ARGS --jobs 2)
sa2a_add_run(contract.ucx-sm.thread sa2a-test-contract ${SA2A_PATH_ucx-sm}
  ENV SA2A_PROGRESS=thread LABELS contract ARGS --jobs 2)

# Needs 9 GiB of memory, so it is left out of the default set by its label.
sa2a_add_suite(sa2a-test-huge huge.c)
sa2a_add_run(huge-chunk sa2a-test-huge ${SA2A_PATH_tcp-copy} LABELS slow)
