include(CheckCCompilerFlag)
include(CheckIPOSupported)

# sa2a_build_from(<library> <objects>): gives <library> the code of an object library.
#
# A small exchange crosses every layer, so an optimised library is compiled afresh and inlined across
# its files. The objects are then left to the tests, and keep their assertions.
function(sa2a_build_from library objects)
  set(whole_program FALSE)
  if(CMAKE_BUILD_TYPE MATCHES "^Rel" AND NOT SA2A_SANITIZE)
    check_ipo_supported(RESULT whole_program LANGUAGES C)
  endif()
  if(NOT whole_program)
    target_link_libraries(${library} PRIVATE ${objects})
    return()
  endif()

  get_target_property(sources ${objects} SOURCES)
  get_target_property(libraries ${objects} LINK_LIBRARIES)
  target_sources(${library} PRIVATE ${sources})
  target_link_libraries(${library} PRIVATE ${libraries})
  target_compile_definitions(${library} PRIVATE $<TARGET_PROPERTY:${objects},COMPILE_DEFINITIONS>)
  target_include_directories(${library} PRIVATE $<TARGET_PROPERTY:${objects},INCLUDE_DIRECTORIES>)
  set_target_properties(${library} PROPERTIES C_VISIBILITY_PRESET hidden
    INTERPROCEDURAL_OPTIMIZATION TRUE EXPORT_COMPILE_COMMANDS FALSE)
  set_target_properties(${objects} PROPERTIES EXCLUDE_FROM_ALL TRUE)
  target_compile_options(${objects} PRIVATE -UNDEBUG)

  # The second keeps GCC from clearing small structs with `rep stos`, which is slow to start.
  foreach(flag -fno-semantic-interposition -mmemset-strategy=vector_loop:512:noalign,libcall:-1:noalign
               -fno-plt)
    string(MAKE_C_IDENTIFIER SA2A_HAS${flag} known)
    set(CMAKE_REQUIRED_QUIET TRUE)
    check_c_compiler_flag(${flag} ${known})
    if(${known})
      target_compile_options(${library} PRIVATE ${flag})
      target_link_options(${library} PRIVATE ${flag})
    endif()
  endforeach()
endfunction()
