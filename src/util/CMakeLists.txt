target_sources(sa2a_objects PRIVATE
  base.c cache.c config.c error.c lock.c log.c size.c symbols.c system.c table.c text.c)
