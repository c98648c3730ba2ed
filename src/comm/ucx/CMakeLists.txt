target_sources(sa2a_objects PRIVATE ucx.c worker.c)
