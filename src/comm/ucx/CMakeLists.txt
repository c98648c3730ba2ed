target_sources(sa2a_objects PRIVATE
  anchor.c canary.c cloexec.c description.c endpoint.c handshake.c imports.c incoming.c library.c
  listener.c memory.c outgoing.c rehearsal.c reserve.c ucx.c worker.c)
