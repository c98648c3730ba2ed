target_sources(sa2a_objects PRIVATE
  batch.c budget.c cause.c census.c coll.c credit.c describe.c discard.c discovery.c epochs.c
  exchange.c frame.c match.c outbox.c peer_map.c place.c postbox.c source.c)
