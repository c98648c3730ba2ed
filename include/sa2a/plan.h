/* Plans: an exchange on a fixed graph, set up once and repeated round after round.
 *
 *     sa2a_plan_create(comm, &params, &plan);
 *     sa2a_plan_wait(plan, SA2A_FOREVER);
 *     for (;;) {
 *         sa2a_plan_reserve(plan, dst, len, &data);    for each destination, and fill `data`
 *         sa2a_plan_start(plan);
 *         while (sa2a_plan_read(plan, SA2A_ANY_SOURCE, SA2A_FOREVER, &message) == SA2A_OK)
 *             use(&message);
 *         sa2a_plan_wait(plan, SA2A_FOREVER);
 *     }
 *
 * In a round, each edge carries one message, in host memory. Every member takes part in every
 * round, even one with no edges, because it may carry the messages of others between hosts.
 *
 * The conventions of sa2a.h hold, except that one thread at a time uses a plan. Any thread may
 * cancel or describe it. Once a plan has failed, it can only be read and destroyed. */
#ifndef SA2A_PLAN_H
#define SA2A_PLAN_H

#include <sa2a/sa2a.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { SA2A_PLAN_ALIGNMENT = 16 }; /* of every message, where it is written and where it is read */

/* No flag of an exchange has another meaning here. */
typedef enum sa2a_plan_flags {
    SA2A_PLAN_DISCOVER = SA2A_DISCOVER, /* this rank does not list its sources */
    SA2A_PLAN_DIRECT = 1 << 24          /* none of this rank's messages goes through a carrier */
} sa2a_plan_flags_t;

/* Runs exactly once for the set-up and for each round that was started, when that completes or
 * fails. It runs where an sa2a_done_fn does, but never on two threads at once. Must not block.
 * It may read, write, start the next round and destroy, if no other thread does any of those. */
typedef void (*sa2a_plan_done_fn)(sa2a_plan_t *plan, sa2a_status_t status, void *user);

typedef struct sa2a_plan_params {
    size_t struct_size;
    uint64_t op_id;            /* pairs it with the peers'; free for this group once it is set up */
    const sa2a_group_t *group; /* the members; NULL for all ranks */
    const int *dsts;           /* members, in any order, each once; may include this rank */
    const size_t *lens;        /* each destination's usual length; a longer message is slower */
    size_t n_dsts;
    const int *srcs; /* like `dsts`; empty with SA2A_PLAN_DISCOVER */
    size_t n_srcs;
    uint32_t flags; /* of sa2a_plan_flags_t; members need not agree on them */
    void *user;
    sa2a_plan_done_fn done; /* may be NULL */
} sa2a_plan_params_t;

/* A read-only view, valid until the plan is next started or is destroyed. */
typedef struct sa2a_plan_message {
    const void *data; /* never NULL */
    size_t len;
    int src;
} sa2a_plan_message_t;

/* Begins to set up a plan, which every member must create. It waits for nobody: sa2a_plan_wait()
 * returns once all members are connected, or with SA2A_ERR_MISMATCH if one has listed the wrong
 * sources. SA2A_ERR_STATE: an exchange with SA2A_DISCOVER could not have this op id and group now,
 * or a member's address is not set. With SA2A_PLAN_DIRECT or SA2A_SHARE=0, the set-up waits for
 * the address instead. */
SA2A_API sa2a_status_t sa2a_plan_create(sa2a_comm_t *comm, const sa2a_plan_params_t *params,
                                        sa2a_plan_t **plan_p);

/* Fails the plan with SA2A_ERR_CANCELLED, wakes its waiter and tells its peers, each of which fails
 * when it next needs this rank. `reason` may be NULL. Has no effect on NULL or a failed plan. */
SA2A_API void sa2a_plan_cancel(sa2a_plan_t *plan, const char *reason);

/* Cancels the plan and frees it; NULL is ignored. Peers can still finish every round for which
 * sa2a_plan_wait() has returned SA2A_OK here, so no barrier is needed first. Outside callbacks,
 * the callback has run when this returns. */
SA2A_API void sa2a_plan_destroy(sa2a_plan_t *plan);

SA2A_API void *sa2a_plan_user(const sa2a_plan_t *plan);

/* Writes up to `max` sources in ascending order, and returns how many there are. That is 0 until
 * the plan is set up. */
SA2A_API size_t sa2a_plan_sources(sa2a_plan_t *plan, int *srcs, size_t max);

/* ---- Writing ----
 * These calls come between an SA2A_OK, from sa2a_plan_wait() or to the callback, and
 * sa2a_plan_start(). Otherwise they return SA2A_ERR_STATE. A destination that is given nothing gets
 * an empty message. */

/* Gives the memory of the next message to `dst`, which will have `len` bytes. Its contents are
 * undefined, except that reserving again with the same or a smaller `len` keeps them. */
SA2A_API sa2a_status_t sa2a_plan_reserve(sa2a_plan_t *plan, int dst, size_t len, void **data_p);

/* Reserves the message and copies `data` into it. */
SA2A_API sa2a_status_t sa2a_plan_write(sa2a_plan_t *plan, int dst, const void *data, size_t len);

/* Says that the message to `dst` is complete, so that it may leave before sa2a_plan_start(). That
 * is optional. It pays from about 4 KiB, since the message can then travel and be read while the
 * next is written. A routed message still waits for the start. Until the start, any further call
 * for `dst` returns SA2A_ERR_STATE. */
SA2A_API sa2a_status_t sa2a_plan_send(sa2a_plan_t *plan, int dst);

/* Sends this round's messages, and ends the life of the last round's views. SA2A_ERR_STATE changes
 * nothing. After any other error the plan has failed, and the round cannot be read and runs no
 * callback, although some peers may have its message. If the plan had already failed, no round
 * starts, and reads still give the last round's messages. */
SA2A_API sa2a_status_t sa2a_plan_start(sa2a_plan_t *plan);

/* ---- Reading ----
 * These calls give the messages of the round that was started last, before or after its
 * sa2a_plan_wait(). A message need not be read. After a failure, what had arrived comes first. */

/* Blocks for the message of `src`, which may be read again. With SA2A_ANY_SOURCE it gives the
 * unread messages as they arrive, and then SA2A_END. */
SA2A_API sa2a_status_t sa2a_plan_read(sa2a_plan_t *plan, int src, int timeout_ms,
                                      sa2a_plan_message_t *message);

/* Blocks for the message of `src`, which names one rank, and copies it to `data`. `len_p` may be
 * NULL. SA2A_ERR_INVALID: it is longer than `max_len`, and stays unread; `*len_p` is its length. */
SA2A_API sa2a_status_t sa2a_plan_read_into(sa2a_plan_t *plan, int src, int timeout_ms, void *data,
                                           size_t max_len, size_t *len_p);

/* Blocks until the set-up or the round is complete: every message has arrived, no peer needs
 * another call from this rank, the next round has room, and the callback has run.
 * SA2A_TIMEOUT names the peers owed. */
SA2A_API sa2a_status_t sa2a_plan_wait(sa2a_plan_t *plan, int timeout_ms);

/* ---- Event loops, and seeing what it does ----
 * Here and in sa2a_poll(), a plan is SA2A_READABLE while a message that has arrived is unread. It
 * is SA2A_DONE if it has failed, or from the end of its set-up or round until the next start. */

/* Like sa2a_comm_next_ready(), which never gives a plan. This gives either an exchange or a plan,
 * and sets the other output to NULL. A loop on sa2a_comm_fd() calls it in place of that one. */
SA2A_API sa2a_status_t sa2a_comm_next_ready_any(sa2a_comm_t *comm, int timeout_ms,
                                                sa2a_exchange_t **ex_p, sa2a_plan_t **plan_p,
                                                uint32_t *events_p);

/* Like sa2a_exchange_describe(). */
SA2A_API sa2a_status_t sa2a_plan_describe(sa2a_plan_t *plan, char **text_p);

#ifdef __cplusplus
}
#endif

#endif
