target_sources(sa2a_objects PRIVATE
  batch.c discovery.c edge.c exchange.c frame.c match.c pack.c receiver.c sender.c)
