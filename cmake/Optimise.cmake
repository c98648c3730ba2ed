include(CheckCCompilerFlag)
include(CheckIPOSupported)

# Sets <result> to those of the flags that the compiler takes.
function(sa2a_known_flags result)
  set(CMAKE_REQUIRED_QUIET TRUE)
  set(flags "")
  foreach(flag IN LISTS ARGN)
    string(MAKE_C_IDENTIFIER SA2A_HAS${flag} known)
    check_c_compiler_flag(${flag} ${known})
    if(${known})
      list(APPEND flags ${flag})
    endif()
  endforeach()
  set(${result} ${flags} PARENT_SCOPE)
endfunction()

# Has <target> compile the sources of <objects> afresh, with more flags.
function(sa2a_recompile target objects)
  get_target_property(sources ${objects} SOURCES)
  get_target_property(libraries ${objects} LINK_LIBRARIES)
  target_sources(${target} PRIVATE ${sources})
  target_link_libraries(${target} PRIVATE "$<BUILD_INTERFACE:${libraries}>")
  target_compile_definitions(${target} PRIVATE $<TARGET_PROPERTY:${objects},COMPILE_DEFINITIONS>)
  target_include_directories(${target} PRIVATE $<TARGET_PROPERTY:${objects},INCLUDE_DIRECTORIES>)
  if(SA2A_UCX_FOUND)
    # That property does not say which folders hold system headers.
    target_include_directories(${target} SYSTEM PRIVATE ${SA2A_UCX_INCLUDE_DIR})
  endif()
  target_compile_options(${target} PRIVATE ${ARGN})
  set_target_properties(${target} PROPERTIES
    POSITION_INDEPENDENT_CODE TRUE C_VISIBILITY_PRESET hidden EXPORT_COMPILE_COMMANDS FALSE)
endfunction()

# Has GCC inline across <objects> now, into one object of machine code for <archive>. Its
# intermediate code would tie the archive to this version of this compiler, and several partitions
# would make static functions global.
function(sa2a_prelink archive objects)
  set(output ${CMAKE_CURRENT_BINARY_DIR}/sa2a.o)
  separate_arguments(user_flags NATIVE_COMMAND "${CMAKE_C_FLAGS}")
  add_custom_command(OUTPUT ${output}
    COMMAND ${CMAKE_C_COMPILER} ${user_flags} ${ARGN} -fPIC -flto -flto-partition=one
      -flinker-output=nolto-rel -r -nostdlib -o ${output} $<TARGET_OBJECTS:${objects}>
    DEPENDS ${objects} $<TARGET_OBJECTS:${objects}> COMMAND_EXPAND_LISTS VERBATIM)
  target_sources(${archive} PRIVATE ${output})
  set_target_properties(${archive} PROPERTIES LINKER_LANGUAGE C)
endfunction()

# sa2a_build_from(<objects> <shared> <static>): gives both libraries the code of an object library.
#
# A small exchange crosses every layer, so an optimised library is compiled afresh and inlined across
# its files. The objects are then left to the tests, and keep their assertions.
function(sa2a_build_from objects shared static)
  set(whole_program FALSE)
  if(CMAKE_BUILD_TYPE MATCHES "^Rel" AND NOT SA2A_SANITIZE)
    check_ipo_supported(RESULT whole_program LANGUAGES C)
  endif()
  if(NOT whole_program)
    target_sources(${shared} PRIVATE $<TARGET_OBJECTS:${objects}>)
    target_sources(${static} PRIVATE $<TARGET_OBJECTS:${objects}>)
    return()
  endif()
  set_target_properties(${objects} PROPERTIES EXCLUDE_FROM_ALL TRUE)
  target_compile_options(${objects} PRIVATE -UNDEBUG)

  # The last keeps GCC from clearing small structs with `rep stos`, which is slow to start.
  sa2a_known_flags(flags
    -fno-semantic-interposition -fno-plt -mmemset-strategy=vector_loop:512:noalign,libcall:-1:noalign)
  if(CMAKE_C_COMPILER_ID STREQUAL GNU)
    # At its default limits it leaves even taking a lock a call, and a small exchange takes a tenth
    # more instructions.
    list(APPEND flags --param=inline-unit-growth=150 --param=max-inline-insns-auto=200)
  endif()
  add_library(sa2a_optimised OBJECT)
  sa2a_recompile(sa2a_optimised ${objects} ${flags})
  target_sources(${shared} PRIVATE $<TARGET_OBJECTS:sa2a_optimised>)
  target_link_options(${shared} PRIVATE ${flags})
  set_target_properties(sa2a_optimised ${shared} PROPERTIES INTERPROCEDURAL_OPTIMIZATION TRUE)

  if(CMAKE_C_COMPILER_ID STREQUAL GNU AND CMAKE_C_COMPILER_VERSION VERSION_GREATER_EQUAL 10)
    sa2a_prelink(${static} sa2a_optimised ${flags})
  else()
    sa2a_recompile(${static} ${objects} ${flags})
  endif()
endfunction()
