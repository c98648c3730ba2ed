target_sources(sa2a_objects PRIVATE
  cloexec.c endpoint.c handshake.c imports.c incoming.c library.c memory.c outgoing.c rehearsal.c
  reserve.c ucx.c worker.c)
