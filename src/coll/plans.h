/* A plan runs rounds over the pipes of its graph. In a round it awaits one message on each input.
 * That is either a source's own, or a bundle whose messages it keeps or passes on to the next leg.
 *
 * Nothing calls back into a plan. One poller looks at the plans that are being set up or are in a
 * round, so the others cost nothing. The caller holds the engine's lock, except where noted. */
#ifndef SA2A_COLL_PLANS_H
#define SA2A_COLL_PLANS_H

#include "coll/setup.h"

/* The plans of one rank. */
typedef struct sa2a_plans {
    sa2a_coll_t *coll;
    sa2a_poller_t poller; /* is with the engine while the rank has plans */
    sa2a_list_t live;     /* the plans that have not failed */
    sa2a_list_t active;   /* those that are being set up or are in a round */
    sa2a_list_t ready;    /* those with events not yet reported */
} sa2a_plans_t;

/* Set-up ends with this many rounds that nobody reads, so that the user's first finds its code and
 * data in the cache. They are enough for every pipe to have sent a credit. */
enum { SA2A_WARM_UP_ROUNDS = SA2A_PIPE_DEPTH_MAX / 2 + 1 };

/* A long message stays empty in the warm-up. Next to its own time, a cold start costs little. */
static inline size_t sa2a_hop_warm_up_len(const sa2a_hop_t *hop)
{
    return hop->room <= 64 * SA2A_KIB ? hop->room : 0;
}

typedef enum sa2a_plan_state {
    SA2A_PLAN_CONNECTING,
    SA2A_PLAN_IDLE,
    SA2A_PLAN_RUNNING,
    SA2A_PLAN_FAILED
} sa2a_plan_state_t;

struct sa2a_plan {
    sa2a_plans_t *plans;
    _Atomic sa2a_plan_state_t state; /* is also read without the lock */
    uint64_t round;                  /* the last that was started */
    sa2a_list_t awaited;             /* the inputs whose messages have not come */
    size_t n_gathering;       /* those of them that bring bundles from this host to their carrier */
    size_t n_arrived;         /* sources */
    sa2a_list_t unread;       /* sources, in order of arrival */
    sa2a_list_t *next_output; /* those before it are ready for the next round */
    bool connected;           /* its set-up has succeeded */
    bool rehearsing;          /* see sa2a_plan_set_rehearsing() */
    bool armed;
    sa2a_error_t *error;
    sa2a_list_t live_node, active_node, ready_node;
    sa2a_graph_t graph;

    /* The layer above may give `callback` a function, which is scheduled when the set-up or a round
     * ends. It takes those that it has reported from `n_unreported`. */
    sa2a_task_t callback;
    unsigned n_unreported;

    /* The rest belongs to the layer above. */
    bool writable, has_started;
    bool calling_back;
    bool destroyed, free_after_callback;
    sa2a_plan_done_fn done;
    void *user;
};

void sa2a_plans_init(sa2a_plans_t *plans, sa2a_coll_t *coll);

/* Fails every plan. */
void sa2a_plans_close(sa2a_plans_t *plans);

/* Returns the first plan on the ready list that still has events, or NULL. It stays on the list
 * until it is marked as reported. */
sa2a_plan_t *sa2a_plans_first_ready(sa2a_plans_t *plans, uint32_t *events_p);

static inline void sa2a_plan_mark_reported(sa2a_plan_t *plan)
{
    sa2a_list_remove(&plan->ready_node);
}

/* Returns SA2A_DONE if that holds, and those of the `wanted` events that do. */
uint32_t sa2a_plan_events(const sa2a_plan_t *plan, uint32_t wanted, int src);

sa2a_status_t sa2a_plan_open(sa2a_plans_t *plans, const sa2a_plan_params_t *params,
                             sa2a_plan_t **plan_p);

/* The poller starts the warm-up rounds, except while the plan is rehearsing. Then it is idle before
 * each, and its caller writes, starts and reads it. Such a plan has no callback, and a rehearsal
 * does not end while one of those rounds is due. */
void sa2a_plan_set_rehearsing(sa2a_plan_t *plan, bool rehearsing);

static inline bool sa2a_plan_is_due_to_rehearse(const sa2a_plan_t *plan)
{
    return plan->state == SA2A_PLAN_IDLE && !plan->connected;
}

/* Cancels the plan, unless it has failed. Only a failed plan can be freed. */
void sa2a_plan_abort(sa2a_plan_t *plan, const char *verb, const char *reason);
void sa2a_plan_free(sa2a_plan_t *plan);

/* Returns SA2A_OK, or else the plan's failure, which it makes the thread's last error. */
static inline sa2a_status_t sa2a_plan_check(const sa2a_plan_t *plan)
{
    return SA2A_UNLIKELY(plan->state == SA2A_PLAN_FAILED) ? sa2a_error_repeat(plan->error)
                                                          : SA2A_OK;
}

static inline bool sa2a_plan_is_active(const sa2a_plan_t *plan)
{
    return !sa2a_list_empty(&plan->active_node);
}

/* Returns the next message of one of this rank's own edges, or NULL if its bundle must first be
 * given the room of its pipe's usual length. Between rounds, this and filling it need no lock. */
static inline sa2a_payload_t *sa2a_hop_draft(sa2a_hop_t *hop)
{
    sa2a_pipe_t *pipe = hop->pipe;
    if (pipe->leg == SA2A_LEG_DIRECT)
        return &pipe->message;
    if (pipe->message.room < pipe->usual_len)
        return NULL;
    if (hop->draft.data == NULL)
        hop->draft = (sa2a_payload_t){.data = pipe->message.data + hop->offset, .room = hop->room};
    return &hop->draft;
}

/* Sends such a message of an idle plan ahead of its round, unless it is to join a bundle. */
sa2a_status_t sa2a_plan_send_ahead(sa2a_plan_t *plan, sa2a_hop_t *hop);

/* These two start a round of an idle plan. The first needs no lock. */
void sa2a_plan_publish(sa2a_plan_t *plan);
sa2a_status_t sa2a_plan_launch(sa2a_plan_t *plan);

/* Makes the thread's last error a timeout that names the pending work: all of it, or only that of
 * the source `src`. */
SA2A_COLD sa2a_status_t sa2a_plan_time_out(sa2a_plan_t *plan, int src);

/* Writes a line on the plan's state, and one for each piece of pending work. */
void sa2a_plan_list_pending(sa2a_plan_t *plan, sa2a_text_t *text);

#endif
