target_sources(sa2a_objects PRIVATE
  buffer.c comm.c create.c cuda.c exchange.c extract.c insert.c inspect.c)
