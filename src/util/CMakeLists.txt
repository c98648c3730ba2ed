target_sources(sa2a_objects PRIVATE
  cache.c config.c container.c error.c lock.c system.c text.c)
