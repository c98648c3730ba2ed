add_executable(sa2a-sim
  draw.c faults.c heap.c launch.c main.c member.c network.c node.c oracle.c part.c reader.c report.c
  scale.c scenario.c sender.c shm.c station.c tape.c world.c)
target_link_libraries(sa2a-sim PRIVATE sa2a_objects)
set_target_properties(sa2a-sim PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
foreach(function malloc calloc realloc free mmap munmap madvise sa2a_place_memory)
  target_link_options(sa2a-sim PRIVATE LINKER:--wrap=${function})
endforeach()

if(SA2A_SANITIZE)
  set(seeds 10000)
  set(hosts 8)
else()
  set(seeds 30000)
  set(hosts 128)
endif()
add_test(NAME sim COMMAND sa2a-sim --count ${seeds})
add_test(NAME sim.plan_at_scale COMMAND sa2a-sim --hosts ${hosts})
set_tests_properties(sim sim.plan_at_scale PROPERTIES LABELS sim TIMEOUT 900)
