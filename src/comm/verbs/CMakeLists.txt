target_sources(sa2a_objects PRIVATE
  backend.c channel.c cpu.c hca.c ibv.c ud.c verbs.c core/core.c)
