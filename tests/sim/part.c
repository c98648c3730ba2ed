#include "part.h"

#include "draw.h"
#include "oracle.h"
#include "reader.h"
#include "report.h"
#include "sender.h"

static void count_outcome(const part_t *part)
{
    report_count(part->status == SA2A_OK ? COUNT_COMPLETED : COUNT_FAILED);
    if (part->status == SA2A_OK && (part->flags & SA2A_DISCOVER))
        report_count(COUNT_DISCOVERED);
    if (part->status == SA2A_OK && part->node == world.replacement)
        report_count(COUNT_REPLACEMENT_COMPLETED);
    if (part->status == SA2A_ERR_LIMIT)
        report_count(COUNT_OVER_LIMIT);
    if (part->status == SA2A_ERR_MISMATCH)
        report_count(COUNT_MISMATCHED);
}

static void conclude(part_t *part, sa2a_status_t status, const sa2a_error_t *error)
{
    int round = part->round->index;
    CHECK(status <= SA2A_OK, "round %d is said to be over, but is live", round);
    if (part->state != PART_LIVE) {
        CHECK(status == part->status, "round %d changes its outcome", round);
        return;
    }
    TRACE("round %d ends: %s", round, status == SA2A_OK ? "complete" : error->text);
    part->state = PART_OVER;
    part->status = status;
    part->node->idle_steps = 0;
    count_outcome(part);
    world_advance();
    if (status != SA2A_OK)
        oracle_check_failure(part, error);
    else
        CHECK(part->finished, "round %d is complete before it has finished", round);
}

/* Asking runs the callbacks that are due. */
static sa2a_status_t ask_status(part_t *part, sa2a_error_t *error)
{
    bool was_in_call = part->in_call;
    part->in_call = true;
    sa2a_status_t status = sa2a_exchange_status(part->ex, error);
    part->in_call = was_in_call;
    return status;
}

static void learn_outcome(part_t *part)
{
    sa2a_error_t error;
    conclude(part, ask_status(part, &error), &error);
}

bool part_check_call(part_t *part, sa2a_status_t status)
{
    if (status != SA2A_OK && status == ask_status(part, NULL) && status < SA2A_OK) {
        learn_outcome(part);
        return false;
    }
    return oracle_check_call(part->node, status);
}

static void destroy(part_t *part)
{
    TRACE("destroys round %d", part->round->index);

    /* Other callbacks can run inside the call, after the exchange has been freed. */
    sa2a_exchange_t *ex = part->ex;
    part->ex = NULL;
    part->in_call = true;
    sa2a_exchange_destroy(ex);
    CHECK(part->n_callbacks == part->has_callback, "round %d had %u callbacks", part->round->index,
          part->n_callbacks);
    if (part->state == PART_LIVE)
        part->status = SA2A_ERR_CANCELLED;
    part->state = PART_GONE;
}

static void drain_and_destroy(part_t *part)
{
    part->in_call = true;
    while (reader_extract(part))
        continue;
    destroy(part);
}

/* Whether the node has a part that comes before this one, and has not reached `state`. */
static bool is_behind(const part_t *part, bool in_lane, part_state_t state)
{
    const node_t *node = part->node;
    for (size_t i = 0; i < node->n_parts; i++) {
        const round_t *other = node->parts[i]->round;
        bool before = in_lane
                          ? other->lane == part->round->lane && other->index < part->round->index
                          : other->lane < part->round->lane;
        if (before && node->parts[i]->state < state)
            return true;
    }
    return false;
}

static bool is_neglected(const part_t *part, neglect_t neglect)
{
    return part->node->neglect == neglect && is_behind(part, false, PART_OVER);
}

static bool can_open(const part_t *part)
{
    const node_t *node = part->node;
    bool late = part->round->lane == LATE_LANE && node != world.victim;
    return part->state == PART_WAITING && node->state == NODE_OPEN && !part->in_call &&
           (!late || node->knows_replacement) && !is_behind(part, true, PART_OVER) &&
           !is_neglected(part, NEGLECT_OPENING);
}

/* Makes the group of a discovery, unless it is over all ranks. */
static sa2a_status_t make_group(const part_t *part, sa2a_group_t **group_p)
{
    uint64_t members = world.members[part->round->lane];
    if (!(part->flags & SA2A_DISCOVER) || members == ALL_RANKS)
        return SA2A_OK;
    int ranks[MAX_RANKS];
    size_t n_ranks = 0;
    for (int rank = 0; rank < world.n_ranks; rank++) {
        if (members & RANK_BIT(rank))
            ranks[n_ranks++] = rank;
    }
    return sa2a_group_create(ranks, n_ranks, group_p);
}

static void open_exchange(part_t *part);

static void on_done(sa2a_exchange_t *ex, sa2a_status_t status, void *user)
{
    part_t *part = user;
    CHECK(++part->n_callbacks == 1 && sa2a_exchange_user(ex) == part,
          "round %d has a stray callback", part->round->index);
    conclude(part, status, sa2a_last_error());
    if (!part->in_call && one_in(2))
        drain_and_destroy(part);

    const node_t *node = part->node;
    for (size_t i = 0; i < node->n_parts; i++) {
        if (can_open(node->parts[i]) && one_in(2))
            open_exchange(node->parts[i]);
    }
}

static void open_exchange(part_t *part)
{
    int dsts[MAX_RANKS];
    int srcs[MAX_RANKS];
    sa2a_exchange_params_t params = {.struct_size = sizeof(params),
                                     .op_id = world_op_id(part->round->lane),
                                     .dsts = dsts,
                                     .srcs = srcs,
                                     .flags = part->flags,
                                     .alignment = part->round->alignment,
                                     .done = part->has_callback ? on_done : NULL,
                                     .user = part};
    for (size_t i = 0; i < part->n_out; i++) {
        if (part->out[i]->listed)
            dsts[params.n_dsts++] = part->out[i]->to->node->rank;
    }
    for (int rank = 0; rank < world.n_ranks && (part->flags & SA2A_DISCOVER) == 0; rank++) {
        if (part->in[rank] != NULL)
            srcs[params.n_srcs++] = rank;
    }
    if (part->has_allocator)
        reader_set_allocator(&params);
    sa2a_group_t *group = NULL;
    if (!oracle_check_call(part->node, make_group(part, &group)))
        return;
    params.group = group;

    /* Its callback can run, and destroy it, before the call returns. */
    TRACE("opens round %d", part->round->index);
    world_advance();
    part->state = PART_LIVE;
    if (!oracle_check_call(part->node, sa2a_exchange_create(part->node->comm, &params, &part->ex)))
        part->state = PART_WAITING;
    sa2a_group_destroy(group);
}

void part_notify(part_t *part, uint32_t events)
{
    CHECK(part->ex != NULL, "round %d is ready after it was destroyed", part->round->index);
    part->readable |= (events & SA2A_READABLE) != 0;
    for (size_t i = 0; i < part->n_out && (events & SA2A_WRITABLE); i++)
        part->out[i]->blocked = false;
    if (events & SA2A_DONE)
        learn_outcome(part);
}

static uint32_t poll_once(part_t *part, uint32_t wanted, int dst)
{
    uint32_t events = 0;
    sa2a_status_t status = sa2a_exchange_poll(part->ex, wanted, SA2A_ANY_PEER, dst, 0, &events);
    if (status != SA2A_TIMEOUT)
        oracle_check_call(part->node, status);
    return events;
}

void part_poll(part_t *part)
{
    if (part->state != PART_LIVE)
        return;
    part->in_call = true;
    for (size_t i = 0; i < part->n_out; i++) {
        edge_t *edge = part->out[i];
        if (edge->blocked && (poll_once(part, SA2A_WRITABLE, edge->to->node->rank) & SA2A_WRITABLE))
            edge->blocked = false;
    }
    part_notify(part, poll_once(part, SA2A_READABLE, SA2A_ANY_PEER));

    sa2a_status_t status = one_in(16) ? sa2a_wait(part->ex, 0) : SA2A_TIMEOUT;
    if (status != SA2A_TIMEOUT)
        conclude(part, status, sa2a_last_error());
    part->in_call = false;
}

void part_cancel(part_t *part)
{
    TRACE("cancels round %d", part->round->index);
    report_count(COUNT_CANCELS);
    oracle_excuse_round(part->round, SA2A_ERR_CANCELLED, RANK_BIT(part->node->rank));
    if (one_in(2)) {
        destroy(part);
        return;
    }
    sa2a_exchange_cancel(part->ex, NULL);
    if (part->state == PART_LIVE)
        learn_outcome(part);
}

void part_forgo(part_t *part)
{
    part->state = PART_GONE;
    part->status = SA2A_ERR_CANCELLED;
    oracle_excuse_round(part->round, SA2A_ERR_CANCELLED, RANK_BIT(part->node->rank));

    /* A discard tells the sources. Only the application can tell the declared destinations. */
    for (size_t i = 0; i < part->n_out && (part->flags & SA2A_DISCOVER) == 0; i++)
        part->out[i]->to->orphaned = true;
    world_wake_all();
}

void part_wind_up(part_t *part)
{
    if (part->state == PART_LIVE)
        learn_outcome(part);
    if (part->state == PART_OVER)
        drain_and_destroy(part);
    part->state = PART_GONE;
}

static bool read_some(part_t *part)
{
    if (!part->readable || is_neglected(part, NEGLECT_READING))
        return false;
    part->in_call = true;
    part->readable = reader_extract(part);
    part->in_call = false;
    return true;
}

static bool act_while_live(part_t *part)
{
    if (one_in(2) && read_some(part))
        return true;
    if (!(part->orphaned && one_in(8)) && (sender_act(part) || read_some(part)))
        return true;
    if (part->orphaned)
        part_cancel(part);
    return part->orphaned;
}

bool part_act(part_t *part)
{
    if (part->state == PART_LIVE)
        return act_while_live(part);
    if (can_open(part)) {
        open_exchange(part);
        return true;
    }
    if (part->state != PART_OVER || is_neglected(part, NEGLECT_READING))
        return false;

    part->in_call = true;
    bool has_more = !one_in(64) && reader_extract(part);
    part->in_call = false;
    if (!has_more)
        destroy(part);
    return true;
}
