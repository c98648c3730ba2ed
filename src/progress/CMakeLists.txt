target_sources(sa2a_objects PRIVATE
  drive.c engine.c placement.c sleep.c thread.c wait.c)
