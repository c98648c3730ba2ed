# The wheel has its own build of the library, which no sanitizer watches.
if(SA2A_SANITIZE)
  return()
endif()

foreach(name build from_git package dask cuda_mock cuda)
  add_test(NAME python.${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/wheel.sh ${name}
    ${CMAKE_CURRENT_BINARY_DIR} $<TARGET_FILE_DIR:sa2a_mock_cuda>)
  set_tests_properties(python.${name} PROPERTIES LABELS python TIMEOUT 900 SKIP_RETURN_CODE 77)
endforeach()
set_tests_properties(python.build PROPERTIES FIXTURES_SETUP wheel)
set_tests_properties(python.package python.dask python.cuda_mock python.cuda
  PROPERTIES FIXTURES_REQUIRED wheel)
