# The extension module, with the library linked into it. pip runs this, through pyproject.toml.
cmake_minimum_required(VERSION 3.21)
project(sa2a_python LANGUAGES C)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
add_subdirectory(.. library EXCLUDE_FROM_ALL)

file(GLOB cython_sources CONFIGURE_DEPENDS native/*.pyx native/*.px[di])
add_custom_command(OUTPUT core.c
  COMMAND Python::Interpreter -m cython --module-name sa2a._core --output-file core.c
    ${PROJECT_SOURCE_DIR}/native/core.pyx
  DEPENDS ${cython_sources} VERBATIM)
# It only passes calls on, so it is compiled for size.
set_source_files_properties(core.c PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-Os>)

Python_add_library(_core MODULE core.c native/dlpack.c native/hold.c native/stream.c)
target_compile_definitions(_core PRIVATE _GNU_SOURCE=1 Py_LIMITED_API=0x030B0000)
target_include_directories(_core PRIVATE native)
target_link_libraries(_core PRIVATE sa2a::static)
# The module exports only its entry point, so it can share a process with any libsa2a.so.
target_link_options(_core PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(_core PROPERTIES C_VISIBILITY_PRESET hidden SUFFIX .abi3.so)
install(TARGETS _core DESTINATION sa2a)
