target_sources(sa2a_objects PRIVATE cloexec.c imports.c library.c rehearsal.c reserve.c ucx.c worker.c)
