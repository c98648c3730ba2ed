# Tests that the harness fails when it should. The suite is their subject, and has no run of its own.
sa2a_add_suite(sa2a-test-subject subject.c)
include(../programs/harness.cmake)
sa2a_add_script(verdicts.sh harness harness PROGRAM=$<TARGET_FILE:sa2a-test-subject>
  CMAKE=${CMAKE_COMMAND} CTEST=${CMAKE_CTEST_COMMAND} SANITIZERS=${SA2A_SANITIZE})
