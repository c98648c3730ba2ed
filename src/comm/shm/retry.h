/* Decides whether a refusal by the system is worth another try, and when.
 *
 * An ordinary user may have only RLIMIT_NOFILE descriptors on their way through sockets, over all
 * processes, and a socket's buffer and a listener's backlog are bounded too. A crowd that starts
 * together passes these bounds for a moment, and a busy process can run out of descriptors of its
 * own. A refusal counts as lasting once nothing has got through for a quarter of the peer timeout.
 */
#ifndef SA2A_COMM_SHM_RETRY_H
#define SA2A_COMM_SHM_RETRY_H

#include "comm/transport.h"

typedef struct sa2a_retry {
    sa2a_timer_t timer;
    const sa2a_context_t *ctx;
    uint64_t waited_ns; /* the sum of the pauses since something last got through */
} sa2a_retry_t;

static inline void sa2a_retry_init(sa2a_retry_t *retry, const sa2a_context_t *ctx,
                                   void (*run)(sa2a_task_t *task))
{
    *retry = (sa2a_retry_t){.ctx = ctx};
    sa2a_task_init(&retry->timer.task, run);
}

static inline bool sa2a_retry_is_pending(const sa2a_retry_t *retry)
{
    return !sa2a_list_empty(&retry->timer.task.node);
}

/* Takes the result of a system call, and returns it, except that a lasting SA2A_AGAIN becomes
 * SA2A_ERR_SYSTEM. After SA2A_AGAIN, `run` will be called. */
static inline sa2a_status_t sa2a_retry_judge(sa2a_retry_t *retry, sa2a_status_t status)
{
    if (status == SA2A_OK)
        retry->waited_ns = 0;
    if (status != SA2A_AGAIN || sa2a_retry_is_pending(retry))
        return status;
    if (retry->waited_ns >= sa2a_context_peer_timeout_ns(retry->ctx) / 4)
        return SA2A_ERR_SYSTEM;
    uint64_t pause_ns = sa2a_min(SA2A_NS_PER_MS + retry->waited_ns, 32 * SA2A_NS_PER_MS);
    retry->waited_ns += pause_ns;
    sa2a_engine_start_timer(sa2a_context_engine(retry->ctx), &retry->timer, pause_ns);
    return SA2A_AGAIN;
}

#endif
