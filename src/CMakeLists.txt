# The objects are a target of their own, for the tests that reach below the public interface.
add_library(sa2a_objects OBJECT)
set_target_properties(sa2a_objects PROPERTIES
  POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
target_include_directories(sa2a_objects PUBLIC ${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(sa2a_objects PRIVATE SA2A_VERSION_TEXT="${PROJECT_VERSION}")
target_include_directories(sa2a_objects SYSTEM PRIVATE ${SA2A_XXHASH_INCLUDE_DIR})
target_link_libraries(sa2a_objects PUBLIC Threads::Threads ${CMAKE_DL_LIBS} sa2a_loaded_headers)

target_sources(sa2a_objects PRIVATE
  api/buffer.c api/comm.c api/create.c api/cuda.c api/exchange.c api/extract.c api/insert.c
  api/inspect.c api/items.c api/plan.c
  arrow/block.c arrow/groups.c arrow/kernels.c arrow/keys.c arrow/merger.c arrow/piece.c
  arrow/reader.c arrow/scatter.c arrow/schema.c arrow/sweep.c arrow/writer.c
  coll/batch.c coll/discovery.c coll/edge.c coll/exchange.c coll/frame.c coll/group.c coll/late.c
  coll/match.c coll/pack.c coll/pipe.c coll/plans.c coll/receiver.c coll/route.c coll/sender.c
  coll/coll.c coll/framer.c coll/postbox.c coll/receivers.c coll/setup.c coll/writer.c
  comm/bootstrap/address.c comm/bootstrap/bootstrap.c comm/context.c comm/gpu/gpu.c
  comm/link/endpoint.c comm/link/loans.c comm/link/message.c comm/link/packet.c
  comm/link/receive.c comm/link/send.c comm/loopback/loopback.c comm/record.c comm/select.c
  comm/shm/readers.c comm/shm/shm.c comm/shm/socket.c
  comm/tcp/dialer.c comm/tcp/interfaces.c comm/tcp/listener.c comm/tcp/patience.c
  comm/tcp/replay.c comm/tcp/stream.c comm/tcp/tcp.c comm/tcp/traffic.c
  memory/cuda/device.c memory/cuda/driver.c memory/cooling.c memory/parts.c
  memory/pool.c memory/slab.c
  progress/engine.c progress/placement.c progress/thread.c progress/wait.c
  shuffle/checksum.c shuffle/file.c shuffle/flusher.c shuffle/insert.c shuffle/piece.c
  shuffle/shuffle.c shuffle/store.c
  team/reduce.c team/team.c
  util/cache.c util/config.c util/container.c util/cpu.c util/error.c util/lock.c util/system.c
  util/text.c)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_sources(sa2a_objects PRIVATE shuffle/checksum_avx2.c)
  set_source_files_properties(shuffle/checksum_avx2.c PROPERTIES COMPILE_OPTIONS -mavx2)
endif()
if(SA2A_UCX_FOUND)
  target_sources(sa2a_objects PRIVATE comm/ucx/ucx.c comm/ucx/worker.c)
  target_include_directories(sa2a_objects SYSTEM PRIVATE ${SA2A_UCX_INCLUDE_DIR})
  target_compile_definitions(sa2a_objects PRIVATE SA2A_HAVE_UCX)
endif()
if(SA2A_VERBS_FOUND)
  target_sources(sa2a_objects PRIVATE
    comm/verbs/backend.c comm/verbs/channel.c comm/verbs/core/core.c comm/verbs/cpu.c
    comm/verbs/hca.c comm/verbs/ibv.c comm/verbs/ud.c comm/verbs/verbs.c)
  target_compile_definitions(sa2a_objects PRIVATE SA2A_HAVE_VERBS)
endif()
include(comm/verbs/dpa/dpa.cmake)
if(SA2A_PMIX_FOUND)
  target_sources(sa2a_objects PRIVATE comm/bootstrap/pmix.c)
  target_compile_definitions(sa2a_objects PRIVATE SA2A_HAVE_PMIX)
endif()
if(SA2A_HWLOC_FOUND)
  target_compile_definitions(sa2a_objects PRIVATE SA2A_HAVE_HWLOC)
endif()

include(${PROJECT_SOURCE_DIR}/cmake/Libraries.cmake)
