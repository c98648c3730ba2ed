/* Opens the transports of a rank whose peers are other processes. */
#include "comm/local/local.h"
#include "comm/loopback/loopback.h"
#include "comm/net.h"
#include "comm/ucx/ucx.h"
#include "util/error.h"

#ifdef SA2A_HAVE_VERBS
#include "comm/verbs/verbs.h"
#endif

#include <stdlib.h>
#include <string.h>

static sa2a_status_t attach_dpa(sa2a_net_t *net)
{
#ifdef SA2A_HAVE_DOCA
    if (net->config.params.transport != SA2A_TRANSPORT_VERBS)
        return SA2A_FAIL(SA2A_ERR_INVALID,
                         "the DPA (SA2A_PROGRESS=dpa) needs SA2A_TRANSPORT=verbs");
    if (sa2a_verbs_attach(net, sa2a_dpa_backend_create, &net->wide) == SA2A_OK)
        return SA2A_OK;
    sa2a_error_t cause = *sa2a_last_error();
    return SA2A_FAIL(cause.status, "cannot use the DPA (SA2A_PROGRESS=dpa): %s", cause.text);
#else
    (void)net;
    return SA2A_FAIL(SA2A_ERR_UNSUPPORTED,
                     "SA2A_PROGRESS is dpa, but sa2a was built without the DPA (SA2A_WITH_DOCA)");
#endif
}

static sa2a_status_t attach_wide(sa2a_net_t *net)
{
    if (net->config.params.progress == SA2A_PROGRESS_DPA)
        return attach_dpa(net);
    sa2a_transport_t transport = net->config.params.transport;
#ifdef SA2A_HAVE_UCX
    if (transport == SA2A_TRANSPORT_UCX)
        return sa2a_ucx_attach(net, &net->wide);
#endif
#ifdef SA2A_HAVE_VERBS
    if (transport == SA2A_TRANSPORT_VERBS)
        return sa2a_verbs_attach(net, sa2a_cpu_backend_create, &net->wide);
#endif
    return SA2A_FAIL(SA2A_ERR_UNSUPPORTED, "SA2A_TRANSPORT is %s, but sa2a was built without it",
                     transport == SA2A_TRANSPORT_UCX ? "ucx" : "verbs");
}

sa2a_status_t sa2a_net_make_address(sa2a_net_t *net)
{
    const sa2a_port_t *wide = net->wide;
    net->address = malloc(sizeof(*net->address) + wide->address_len);
    net->addresses = calloc((size_t)net->n_ranks, sizeof(sa2a_address_t *));
    if (net->address == NULL || net->addresses == NULL)
        return SA2A_FAIL_NO_MEMORY("the address table");

    sa2a_status_t status = sa2a_address_init(net->address, &net->config.params);
    if (status != SA2A_OK)
        return status;
    net->address->takes_device = wide->carries_device;
    net->address->transport_len = wide->address_len;
    if (wide->address_len > 0)
        memcpy(net->address->transport_address, wide->address, wide->address_len);
    return sa2a_loopback_attach_alone(net, &net->self);
}

sa2a_status_t sa2a_net_listen(sa2a_net_t *net)
{
    sa2a_status_t status = attach_wide(net);
    if (status == SA2A_OK)
        status = sa2a_net_make_address(net);
    if (status == SA2A_OK && sa2a_local_attach(net, &net->local) != SA2A_OK) {
        sa2a_log(&net->config.log, SA2A_LOG_WARN,
                 "rank %d treats the ranks on its host as remote: %s", net->rank,
                 sa2a_last_error()->text);
        net->pool.shareable = false;
    }
    return status;
}
