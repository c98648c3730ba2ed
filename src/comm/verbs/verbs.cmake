# Adds the verbs transport to sa2a_objects, where libibverbs is found.
option(SA2A_WITH_VERBS "Build the verbs transport if libibverbs is found" ON)

# 1.11 came with rdma-core 32, and has ibv_query_gid_ex().
if(SA2A_WITH_VERBS AND PKG_CONFIG_FOUND)
  pkg_check_modules(SA2A_IBVERBS QUIET IMPORTED_TARGET GLOBAL libibverbs>=1.11)
endif()
if(NOT SA2A_WITH_VERBS OR NOT SA2A_IBVERBS_FOUND)
  message(STATUS "sa2a: VERBS left out")
  return()
endif()
message(STATUS "sa2a: VERBS found")
set(SA2A_VERBS_FOUND TRUE PARENT_SCOPE)

target_sources(sa2a_objects PRIVATE
  comm/verbs/binding.c comm/verbs/channel.c comm/verbs/choose.c comm/verbs/completions.c
  comm/verbs/handshake.c comm/verbs/hca.c comm/verbs/hosted.c comm/verbs/mailbox.c
  comm/verbs/region.c comm/verbs/traffic.c comm/verbs/verbs.c comm/verbs/core/core.c)
target_link_libraries(sa2a_objects PUBLIC PkgConfig::SA2A_IBVERBS)
target_compile_definitions(sa2a_objects PRIVATE SA2A_HAVE_VERBS)
