target_sources(sa2a_objects PRIVATE
  comm.c
  address.c bootstrap.c launcher.c link.c listen.c liveness.c net.c queue.c receive.c record.c send.c
  share.c gpu/copy.c gpu/gpu.c local/door.c local/inlet.c local/local.c local/ring.c local/socket.c
  loopback/loopback.c tcp/dialer.c tcp/interfaces.c tcp/listener.c tcp/stream.c tcp/tcp.c)
