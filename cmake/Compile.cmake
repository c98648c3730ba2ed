# The language, warnings and sanitizers of every target in this directory and below.
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
# A parent may have asked for this, but files here have static names in common.
set(CMAKE_UNITY_BUILD OFF)

add_compile_definitions(_GNU_SOURCE)
add_compile_options(
  -Wall -Wextra -Wpedantic -Wconversion -Wsign-conversion -Wshadow -Wcast-qual -Wformat=2 -Wundef
  -Wstrict-prototypes -Wmissing-prototypes -Wdouble-promotion -Wvla -Wno-missing-field-initializers)
if(CMAKE_C_COMPILER_ID STREQUAL GNU AND CMAKE_C_COMPILER_VERSION VERSION_LESS 10)
  # These versions warn of conversions that cannot change a value, as in `flags |= c ? 1 : 0`.
  add_compile_options(-Wno-conversion -Wno-sign-conversion)
endif()
if(SA2A_WERROR)
  add_compile_options(-Werror)
endif()
if(SA2A_SANITIZE)
  add_compile_options(-fsanitize=${SA2A_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${SA2A_SANITIZE})
endif()
