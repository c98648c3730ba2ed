target_sources(sa2a_objects PRIVATE engine.c placement.c)
