# sa2a_list_cases(<script> <variable>): lists the NAME of each function test_NAME of a shell script.
function(sa2a_list_cases script variable)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${script})
  file(STRINGS ${script} cases REGEX "^test_[a-z0-9_]+\\(\\)")
  list(TRANSFORM cases REPLACE "^test_([a-z0-9_]+).*" "\\1")
  set(${variable} ${cases} PARENT_SCOPE)
endfunction()

add_library(sa2a_test_support STATIC
  board.c check.c counters.c crew.c flow.c pattern.c rank.c resident.c round.c skip.c
  stand_in.c timing.c world.c)
target_include_directories(sa2a_test_support PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(sa2a_test_support PUBLIC sa2a::sa2a PkgConfig::CRITERION Threads::Threads)
if(SA2A_SANITIZE)
  target_compile_definitions(sa2a_test_support PUBLIC TEST_SANITIZED)
  target_sources(sa2a_test_support INTERFACE ${CMAKE_CURRENT_SOURCE_DIR}/sanitizers.c)
endif()
if(SA2A_SANITIZE MATCHES thread)
  target_compile_definitions(sa2a_test_support PUBLIC TEST_THREAD_SANITIZED)
endif()
