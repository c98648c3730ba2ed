# pip builds these. This is only for the linter to find their flags.
file(GLOB sources ${PROJECT_SOURCE_DIR}/python/native/*.c)
add_library(sa2a_python_native OBJECT EXCLUDE_FROM_ALL ${sources})
target_link_libraries(sa2a_python_native PRIVATE sa2a::sa2a)

# The wheel has its own build of the library, which no sanitizer watches.
if(SA2A_SANITIZE)
  return()
endif()

set(on_the_wheel package interface dask cuda_mock cuda)
if(TARGET sa2a-bench)
  list(APPEND on_the_wheel against_c)
  set(bench $<TARGET_FILE:sa2a-bench>)
endif()
foreach(name build from_git ${on_the_wheel})
  add_test(NAME python.${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/wheel.sh ${name}
    ${CMAKE_CURRENT_BINARY_DIR} $<TARGET_FILE_DIR:sa2a_mock_cuda> ${bench})
  set_tests_properties(python.${name} PROPERTIES LABELS python TIMEOUT 900 SKIP_RETURN_CODE 77)
endforeach()
# It compiles the library once more.
set_tests_properties(python.from_git PROPERTIES LABELS slow)
set_tests_properties(python.build PROPERTIES FIXTURES_SETUP wheel)
list(TRANSFORM on_the_wheel PREPEND python.)
set_tests_properties(${on_the_wheel} PROPERTIES FIXTURES_REQUIRED wheel)
