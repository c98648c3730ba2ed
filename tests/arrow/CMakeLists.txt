sa2a_add_suite(sa2a-test-arrow bounds.c hash.c sample.c tables.c)
sa2a_add_suite(sa2a-test-arrow-sweeps sample.c sweeps.c)
target_link_libraries(sa2a-test-arrow-sweeps PRIVATE sa2a_objects)

sa2a_add_run(arrow sa2a-test-arrow LABELS arrow ARGS --filter "@(hash|tables)/*" ${SA2A_PATH_loopback})
sa2a_add_run(arrow-bounds sa2a-test-arrow LABELS arrow limits ARGS --filter "bounds/*" ${SA2A_PATH_tcp})
sa2a_add_run(arrow-sweeps sa2a-test-arrow-sweeps LABELS arrow)
foreach(path tcp tcp-copy)
  sa2a_add_run(arrow-${path} sa2a-test-arrow LABELS arrow ARGS --filter "tables/*"
    ${SA2A_PATH_${path}})
endforeach()

# Python cannot load a library that needs a sanitizer's runtime.
if(NOT SA2A_SANITIZE)
  add_test(NAME arrow-against-pyarrow
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/against_pyarrow.sh $<TARGET_FILE:sa2a>)
  set_tests_properties(arrow-against-pyarrow PROPERTIES LABELS arrow TIMEOUT 600 SKIP_RETURN_CODE 77)
endif()
