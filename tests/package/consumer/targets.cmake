# One program, linked in each of the three ways.
set(main ${CMAKE_CURRENT_LIST_DIR}/main.c)
set(plugin ${CMAKE_CURRENT_LIST_DIR}/plugin.c)

add_executable(shared ${main} ${plugin})
target_link_libraries(shared PRIVATE sa2a::sa2a)

add_executable(static ${main} ${plugin})
target_link_libraries(static PRIVATE sa2a::static)

add_library(plugin SHARED ${plugin})
target_link_libraries(plugin PRIVATE sa2a::static)
set_target_properties(plugin PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
add_executable(through_plugin ${main})
target_link_libraries(through_plugin PRIVATE plugin)
