add_executable(sa2a-info info/main.c info/paths.c info/probe.c)
target_link_libraries(sa2a-info PRIVATE sa2a_example_common)
