#include "comm/verbs/completions.h"

#include <errno.h>
#include <fcntl.h>

sa2a_status_t sa2a_completions_open(sa2a_completions_t *completions, sa2a_hca_t *hca, int depth)
{
    completions->wakeups = sa2a_ibv.ibv_create_comp_channel(hca->context);
    if (completions->wakeups == NULL || fcntl(completions->wakeups->fd, F_SETFL, O_NONBLOCK) != 0)
        return sa2a_hca_fail(hca, "ibv_create_comp_channel", errno);
    completions->queue = sa2a_ibv.ibv_create_cq(hca->context, depth, NULL, completions->wakeups, 0);
    return completions->queue != NULL ? SA2A_OK : sa2a_hca_fail(hca, "ibv_create_cq", errno);
}

void sa2a_completions_close(sa2a_completions_t *completions)
{
    if (completions->queue != NULL)
        sa2a_ibv.ibv_destroy_cq(completions->queue);
    if (completions->wakeups != NULL)
        sa2a_ibv.ibv_destroy_comp_channel(completions->wakeups);
}

int sa2a_completions_arm(sa2a_completions_t *completions)
{
    struct ibv_cq *queue;
    void *unused;
    while (sa2a_ibv.ibv_get_cq_event(completions->wakeups, &queue, &unused) == 0)
        sa2a_ibv.ibv_ack_cq_events(queue, 1);
    return ibv_req_notify_cq(completions->queue, 0);
}
