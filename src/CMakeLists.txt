# The objects are a target of their own, for the tests that reach below the public interface.
add_library(sa2a_objects OBJECT
  api/buffer.c api/comm.c api/create.c api/cuda.c api/events.c api/exchange.c
  api/extract.c api/insert.c api/inspect.c api/params.c api/writer.c
  coll/batch.c coll/budget.c coll/cause.c coll/coll.c coll/credit.c coll/describe.c coll/discard.c
  coll/discovery.c coll/exchange.c coll/frame.c coll/match.c coll/outbox.c coll/peer_map.c
  coll/place.c coll/postbox.c coll/source.c
  comm/address.c comm/bootstrap.c comm/link.c comm/listen.c comm/liveness.c comm/net.c
  comm/receive.c comm/record.c comm/send.c comm/share.c
  comm/gpu/copy.c comm/gpu/gpu.c
  comm/local/inlet.c comm/local/local.c comm/local/ring.c comm/local/socket.c
  comm/loopback/loopback.c
  memory/memfd.c memory/pool.c memory/slab.c
  memory/cuda/device.c memory/cuda/driver.c memory/cuda/pinned.c memory/cuda/vmm.c
  progress/engine.c progress/placement.c progress/sleep.c progress/thread.c progress/wait.c
  util/base.c util/config.c util/error.c util/lock.c util/log.c util/symbols.c util/system.c util/table.c)
set_target_properties(sa2a_objects PROPERTIES
  POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
target_include_directories(sa2a_objects PUBLIC ${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(sa2a_objects PRIVATE SA2A_VERSION_TEXT="${PROJECT_VERSION}")
target_link_libraries(sa2a_objects PUBLIC Threads::Threads ${CMAKE_DL_LIBS})

if(SA2A_UCX_FOUND)
  target_sources(sa2a_objects PRIVATE
    comm/ucx/cloexec.c comm/ucx/library.c comm/ucx/rehearsal.c comm/ucx/ucx.c comm/ucx/worker.c)
  target_include_directories(sa2a_objects SYSTEM PRIVATE ${SA2A_UCX_INCLUDE_DIR})
  target_compile_definitions(sa2a_objects PRIVATE SA2A_HAVE_UCX)
endif()
include(comm/verbs/verbs.cmake OPTIONAL)
include(comm/verbs/doca/doca.cmake)
if(SA2A_PMIX_FOUND)
  target_sources(sa2a_objects PRIVATE comm/pmix.c)
  target_link_libraries(sa2a_objects PUBLIC PkgConfig::SA2A_PMIX)
  target_compile_definitions(sa2a_objects PRIVATE SA2A_HAVE_PMIX)
endif()
if(SA2A_HWLOC_FOUND)
  target_link_libraries(sa2a_objects PUBLIC PkgConfig::SA2A_HWLOC)
  target_compile_definitions(sa2a_objects PRIVATE SA2A_HAVE_HWLOC)
endif()

add_library(sa2a SHARED)
add_library(sa2a::sa2a ALIAS sa2a)
include(${PROJECT_SOURCE_DIR}/cmake/Optimise.cmake)
# UCX stays loaded, and calls into this library from then on.
target_link_options(sa2a PRIVATE LINKER:-z,nodelete)
sa2a_build_from(sa2a sa2a_objects)
# UCX and atexit() keep pointers into the library, so it must not be unloaded.
target_link_options(sa2a PRIVATE LINKER:-z,nodelete)
target_include_directories(sa2a PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
set_target_properties(sa2a PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
