sa2a_add_suite(sa2a-test-shuffle deal.c failures.c flushing.c late.c partitions.c spilling.c)
set(paths loopback tcp tcp-copy)
set(modes caller thread caller)
foreach(path progress IN ZIP_LISTS paths modes)
  sa2a_add_run(shuffle.${path}.${progress} sa2a-test-shuffle ${SA2A_PATH_${path}}
    ENV SA2A_PROGRESS=${progress} LABELS shuffle)
endforeach()

sa2a_add_suite(sa2a-test-shuffle-bounds bounds.c deal.c)
sa2a_add_run(shuffle.bounds sa2a-test-shuffle-bounds ${SA2A_PATH_tcp} LABELS shuffle limits)
