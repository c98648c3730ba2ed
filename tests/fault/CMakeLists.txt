find_program(SA2A_IP ip PATHS /usr/sbin /sbin)

add_library(sa2a_fault_rig STATIC
  rig/clock.c rig/descriptors.c rig/hosts.c rig/job.c rig/pair.c rig/sandbox.c rig/trial.c)
target_link_libraries(sa2a_fault_rig PUBLIC sa2a_test_support)
target_compile_definitions(sa2a_fault_rig PUBLIC TEST_IP_PROGRAM="${SA2A_IP}")

sa2a_add_suite(sa2a-test-fault
  cut.c death.c denied.c departure.c exhaustion.c fallback.c forks.c handshake.c litter.c
  mismatch.c pauses.c signals.c ucx.c wakeups.c rig/tripwire.c)
target_link_libraries(sa2a-test-fault PRIVATE sa2a_fault_rig ${CMAKE_DL_LIBS})
target_compile_definitions(sa2a-test-fault PRIVATE TEST_LIBRARY="$<TARGET_FILE:sa2a>"
  TEST_UCX_CONFIG_DIR="${CMAKE_CURRENT_SOURCE_DIR}/site")

sa2a_add_suite(sa2a-test-network network/choice.c network/holding.c network/layouts.c
  network/outages.c network/postponing.c network/resuming.c network/site.c network/strangers.c)
target_link_libraries(sa2a-test-network PRIVATE sa2a_fault_rig)
target_include_directories(sa2a-test-network PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(sa2a-test-network PRIVATE TEST_HAVE_UCX=$<BOOL:${SA2A_UCX_FOUND}>)

# These reach below the public interface, and stand between the library and its memory.
sa2a_add_suite(sa2a-test-fault-inside
  allocations.c plans.c roster.c steady.c stranger.c wire.c rig/heap.c)
target_link_libraries(sa2a-test-fault-inside PRIVATE sa2a_fault_rig sa2a_objects)
foreach(name malloc calloc realloc free mmap munmap)
  target_link_options(sa2a-test-fault-inside PRIVATE LINKER:--wrap=${name})
endforeach()

# One more path: each rank in a network namespace of its own, so with no local socket.
set(SA2A_PATH_hosts ENV TEST_WORLD=processes TEST_HOSTS=1 NEEDS SA2A_IP)

# add_fault_runs(<name> <target> <filter> <label> <jobs> <path>.<progress>...)
function(add_fault_runs name target filter label jobs)
  foreach(setting IN LISTS ARGN)
    string(REPLACE "." ";" parts ${setting})
    list(POP_FRONT parts path progress)
    sa2a_add_run(fault.${name}.${setting} ${target} ${SA2A_PATH_${path}}
      ENV SA2A_PROGRESS=${progress} LABELS ${label} ARGS --jobs ${jobs} --filter ${filter})
  endforeach()
endfunction()

set(one_host tcp.thread tcp.caller tcp-copy.thread tcp-copy.caller ucx.caller ucx-copy.thread ucx-sm.thread)
set(hosts hosts.thread hosts.caller)

# Several at a time, since most of these tests are asleep for most of their time.
add_fault_runs(peers sa2a-test-fault
  "@(cut|death|departure|forks|litter|mismatch|pauses|signals|wakeups)/*" fault 4
  ${one_host} ${hosts})
add_fault_runs(network sa2a-test-network "*" "fault;network" 8 hosts.thread)
add_fault_runs(network sa2a-test-network
  "@(holding|layouts|unreached|outages|postponing|resuming|strangers)/*" "fault;network" 8 hosts.caller)
add_fault_runs(handshake sa2a-test-fault "handshake/*" fault 2
  ucx-copy.caller ucx-sm.caller hosts.caller)
add_fault_runs(sandbox sa2a-test-fault "@(denied|exhaustion|fallback)/*" fault 3
  tcp.thread tcp-copy.caller)
add_fault_runs(fallback sa2a-test-fault "fallback/*" fault 2 tcp.caller)
add_fault_runs(guest sa2a-test-fault "ucx/*" fault 2 ucx-copy.thread)
add_fault_runs(allocations sa2a-test-fault-inside "allocations/*" fault 2 tcp.caller tcp-copy.thread)
add_fault_runs(local sa2a-test-fault-inside "@(roster|steady|stranger|wire)/*" fault 1 tcp.thread tcp.caller)
add_fault_runs(plans sa2a-test-fault-inside "plans/*" fault 1 tcp.thread tcp.caller)
add_fault_runs(wire sa2a-test-fault-inside "wire/*" fault 1 tcp-copy.caller hosts.thread)
add_fault_runs(slow sa2a-test-fault "slow/*" slow 2 tcp.caller tcp-copy.caller ${hosts})
# UCX itself aborts when it runs out of address space.
add_fault_runs(slow sa2a-test-fault "slow/!(exhaustion*)" slow 2 ucx-sm.thread)
