# Finds what the library and the programs can use. Everything but threads may be absent.
find_package(Threads REQUIRED)
find_package(PkgConfig QUIET)

# UCX is loaded at run time, so its headers are enough.
if(SA2A_WITH_UCX)
  find_path(SA2A_UCX_INCLUDE_DIR ucp/api/ucp.h)
  if(SA2A_UCX_INCLUDE_DIR)
    set(SA2A_UCX_FOUND TRUE)
  endif()
endif()
if(SA2A_WITH_PMIX AND PKG_CONFIG_FOUND)
  pkg_check_modules(SA2A_PMIX QUIET IMPORTED_TARGET pmix)
endif()
if(SA2A_WITH_HWLOC AND PKG_CONFIG_FOUND)
  pkg_check_modules(SA2A_HWLOC QUIET IMPORTED_TARGET hwloc>=2)
endif()

if(SA2A_BUILD_PROGRAMS OR SA2A_BUILD_TESTS)
  # Where several MPIs are installed side by side, take Open MPI: its launcher speaks PMIx.
  find_program(SA2A_MPICC_OPENMPI mpicc.openmpi)
  if(SA2A_MPICC_OPENMPI AND NOT DEFINED MPI_C_COMPILER AND NOT DEFINED MPI_HOME)
    set(MPI_EXECUTABLE_SUFFIX .openmpi)
  endif()
  find_package(MPI QUIET COMPONENTS C)
  set(SA2A_MPI_FOUND ${MPI_C_FOUND})

  # Only kernels need it. The host's sanitizers and the CUDA driver want the same addresses.
  if(NOT SA2A_SANITIZE)
    include(CheckLanguage)
    check_language(CUDA)
    if(CMAKE_CUDA_COMPILER)
      set(SA2A_NVCC_FOUND TRUE)
    endif()
  endif()
endif()

foreach(name UCX PMIX HWLOC MPI NVCC)
  if(SA2A_${name}_FOUND)
    message(STATUS "sa2a: ${name} found")
  else()
    message(STATUS "sa2a: ${name} left out")
  endif()
endforeach()
