# Finds what the library and the programs can use. Only threads and xxHash are required.
find_package(Threads REQUIRED)
# Its header holds all of it, so the library does not link it.
find_path(SA2A_XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
find_package(PkgConfig QUIET)

# sa2a_report(<name> <found> <what depends on it>)
function(sa2a_report name found dependant)
  if(found)
    message(STATUS "sa2a: ${name} found")
  else()
    message(STATUS "sa2a: ${name} left out, and with it ${dependant}")
  endif()
endfunction()

sa2a_report(pkg-config "${PKG_CONFIG_FOUND}" "PMIx, hwloc, verbs and Criterion")

# These four are loaded at run time, so their headers are enough.
if(SA2A_WITH_UCX)
  find_path(SA2A_UCX_INCLUDE_DIR ucp/api/ucp.h)
  if(SA2A_UCX_INCLUDE_DIR)
    set(SA2A_UCX_FOUND TRUE)
  endif()
endif()
# 1.11 came with rdma-core 32, and has ibv_query_gid_ex().
if(SA2A_WITH_VERBS AND PKG_CONFIG_FOUND)
  pkg_check_modules(SA2A_VERBS QUIET libibverbs>=1.11)
endif()
if(SA2A_WITH_PMIX AND PKG_CONFIG_FOUND)
  pkg_check_modules(SA2A_PMIX QUIET pmix)
endif()
# 2.1 has hwloc_topology_set_components().
if(SA2A_WITH_HWLOC AND PKG_CONFIG_FOUND)
  pkg_check_modules(SA2A_HWLOC QUIET hwloc>=2.1)
endif()

# An imported target, so that its folders count as the system's.
add_library(sa2a_loaded_headers INTERFACE IMPORTED)
set(SA2A_LOADED_LIBRARY_DIRS "")
foreach(name VERBS PMIX HWLOC)
  # What pkg-config found stays in the cache after its option is turned off.
  if(NOT SA2A_WITH_${name})
    set(SA2A_${name}_FOUND FALSE)
  elseif(SA2A_${name}_FOUND)
    target_include_directories(sa2a_loaded_headers INTERFACE ${SA2A_${name}_INCLUDE_DIRS})
    list(APPEND SA2A_LOADED_LIBRARY_DIRS ${SA2A_${name}_LIBRARY_DIRS})
  endif()
endforeach()
sa2a_report(UCX "${SA2A_UCX_FOUND}" "the UCX transport")
sa2a_report(libibverbs "${SA2A_VERBS_FOUND}" "the verbs transport")
sa2a_report(PMIx "${SA2A_PMIX_FOUND}" "joining a job through its launcher")
sa2a_report(hwloc "${SA2A_HWLOC_FOUND}" "the placement of the thread and the slabs")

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
  sa2a_report(MPI "${SA2A_MPI_FOUND}" "whatever uses it or its launcher")
  sa2a_report(nvcc "${SA2A_NVCC_FOUND}" "sa2a-partition and whatever else has kernels")
endif()

if(SA2A_BUILD_TESTS)
  if(PKG_CONFIG_FOUND)
    pkg_check_modules(CRITERION QUIET IMPORTED_TARGET criterion>=2.4)
  endif()
  sa2a_report(Criterion "${CRITERION_FOUND}" "the tests")
endif()
