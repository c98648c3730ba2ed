/* The exchanges of one rank. This is what the context reports to: it passes each record, and each
 * change of an endpoint, to the exchanges, receivers, discoveries and pipes that it concerns. */
#ifndef SA2A_COLL_COLL_H
#define SA2A_COLL_COLL_H

#include "coll/exchange.h"

/* Makes the context too, with no transport yet. Each exchange has `handle_size` bytes that belong
 * to the layer above. Returns the context, or NULL if there is no memory. */
sa2a_context_t *sa2a_coll_init(sa2a_coll_t *coll, sa2a_engine_t *engine,
                               const sa2a_config_t *config, bool in_process, size_t handle_size);

/* Fails the live exchanges, and drops what was kept for future ones. */
void sa2a_coll_close(sa2a_coll_t *coll);

/* Frees the rest, once every exchange is freed and every batch released. */
void sa2a_coll_cleanup(sa2a_coll_t *coll);

void sa2a_coll_trim(sa2a_coll_t *coll);
sa2a_status_t sa2a_coll_discard(sa2a_coll_t *coll, uint64_t first, uint64_t last);

#endif
