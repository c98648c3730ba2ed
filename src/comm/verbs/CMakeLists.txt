target_sources(sa2a_objects PRIVATE
  binding.c channel.c choose.c completions.c handshake.c hca.c hosted.c ibv.c mailbox.c region.c
  traffic.c verbs.c core/core.c)
