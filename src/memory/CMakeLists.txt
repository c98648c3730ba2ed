target_sources(sa2a_objects PRIVATE pool.c slab.c cuda/device.c cuda/driver.c)
