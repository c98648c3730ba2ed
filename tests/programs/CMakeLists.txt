if(NOT SA2A_BUILD_PROGRAMS)
  return()
endif()

set(SA2A_TEST_MATRICES "" CACHE PATH
  "Folder of the SuiteSparse matrices to test with; if empty, TEST_MATRICES at test time")

set(environment "")
if(SA2A_TEST_MATRICES)
  list(APPEND environment TEST_MATRICES=${SA2A_TEST_MATRICES})
endif()

include(harness.cmake)
foreach(program wordcount spmv bfs)
  sa2a_add_script(${program}.sh ${program} programs
    PROGRAM=$<TARGET_FILE:sa2a-${program}> ${environment})
endforeach()
sa2a_add_script(launchers.sh launchers programs)
sa2a_add_script(slurm.sh slurm slow
  PROGRAM=$<TARGET_FILE:sa2a-wordcount> INFO=$<TARGET_FILE:sa2a-info>)
