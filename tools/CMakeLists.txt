add_library(sa2a_info OBJECT
  info/main.c info/meeting.c info/paths.c info/probe.c info/sample.c info/selftest.c info/stream.c)
target_include_directories(sa2a_info INTERFACE info)
target_link_libraries(sa2a_info PUBLIC sa2a_example_common ${CMAKE_DL_LIBS})

add_executable(sa2a-info)
target_link_libraries(sa2a-info PRIVATE sa2a_info)
