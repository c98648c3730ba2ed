/* What UCX has no query for, read from the descriptions that it prints. */
#ifndef SA2A_COMM_UCX_DESCRIPTION_H
#define SA2A_COMM_UCX_DESCRIPTION_H

#include "comm/ucx/library.h"

/* Each of these four is true also where the description cannot be had whole. */
bool sa2a_ucx_may_have_network(ucp_context_h context);
bool sa2a_ucx_may_have_shared_memory(ucp_context_h context);
bool sa2a_ucx_may_make_files(ucp_context_h context);
bool sa2a_ucx_may_use_tcp(ucp_ep_h endpoint);

/* On 1.13, the first length that is too long for a short message. 0 if there is none. */
size_t sa2a_ucx_short_limit(ucp_ep_h endpoint);

bool sa2a_ucx_restricts_transports(const ucp_config_t *config);

#endif
