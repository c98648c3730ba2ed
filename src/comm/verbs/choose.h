/* Turns the settings into a device, a port and a GID. */
#ifndef SA2A_COMM_VERBS_CHOOSE_H
#define SA2A_COMM_VERBS_CHOOSE_H

#include "comm/verbs/hca.h"

/* Sets the context, limits, port, GID index and route of `hca`. */
sa2a_status_t sa2a_hca_choose(sa2a_hca_t *hca, const sa2a_config_t *config);

#endif
