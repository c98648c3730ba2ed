target_sources(sa2a_objects PRIVATE cloexec.c library.c rehearsal.c ucx.c worker.c)
