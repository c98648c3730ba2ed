target_sources(sa2a_objects PRIVATE
  memfd.c pool.c slab.c cuda/device.c cuda/driver.c cuda/pinned.c cuda/vmm.c)
