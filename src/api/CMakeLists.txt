target_sources(sa2a_objects PRIVATE
  buffer.c comm.c counters.c create.c cuda.c events.c exchange.c extract.c frames.c insert.c
  inspect.c params.c writer.c)
