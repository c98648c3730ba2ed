# With clang and SA2A_SANITIZE=fuzzer-no-link,address,undefined, these programs are libFuzzer's.
# Otherwise they only run the files that they are given. Either way, the tests replay the corpus.
function(sa2a_add_fuzzer name)
  set(target fuzz-${name})
  add_executable(${target} ${ARGN})
  target_link_libraries(${target} PRIVATE sa2a_objects)
  set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  if(SA2A_SANITIZE MATCHES "fuzzer")
    target_link_options(${target} PRIVATE -fsanitize=fuzzer)
  else()
    target_sources(${target} PRIVATE replay.c)
  endif()

  file(GLOB corpus CONFIGURE_DEPENDS corpus/${name}/*)
  add_test(NAME ${target} COMMAND ${target} ${corpus})
  set_tests_properties(${target} PROPERTIES LABELS fuzz TIMEOUT 120)
endfunction()

sa2a_add_fuzzer(address address.c)
sa2a_add_fuzzer(frame frame.c)
sa2a_add_fuzzer(records records.c impostor.c)
sa2a_add_fuzzer(handshake handshake.c)
sa2a_add_fuzzer(stream stream.c impostor.c)
