/* Says what a stuck exchange is waiting for. */
#include "coll/discovery.h"
#include "coll/outbox.h"
#include "coll/source.h"
#include "util/error.h"

#include <inttypes.h>

/* The text is one line, so each part names only its first few ranks. */
enum { RANKS_NAMED = 4, STRAYS_SEARCHED = 256 };

typedef struct part {
    sa2a_error_t *error;
    const char *title;
    size_t n_ranks;
} part_t;

static void name_rank(part_t *part, int peer, const char *remark)
{
    if (++part->n_ranks > RANKS_NAMED)
        return;
    if (part->n_ranks == 1)
        sa2a_error_append(part->error, "; %s rank %d", part->title, peer);
    else
        sa2a_error_append(part->error, ", rank %d", peer);
    if (remark != NULL)
        sa2a_error_append(part->error, " (%s)", remark);
}

static void name_owing(part_t *part, const sa2a_link_t *link, const char *remark)
{
    const char *hindrance = sa2a_link_hindrance(link);
    name_rank(part, link->peer, hindrance != NULL ? hindrance : remark);
    if (part->error->peer < 0)
        part->error->peer = link->peer;
}

static void end_part(const part_t *part)
{
    if (part->n_ranks > RANKS_NAMED)
        sa2a_error_append(part->error, " and %zu more", part->n_ranks - RANKS_NAMED);
}

static const char *remark_on_source(const sa2a_source_t *source)
{
    if (source->state == SA2A_SOURCE_EXPECTED)
        return "nothing yet: does it list this rank?";
    return source->streaming && source->held > 0 ? "it streams: extract to make room" : NULL;
}

static void describe_sources(sa2a_exchange_t *ex, int src, sa2a_error_t *error)
{
    part_t part = {error, "waiting for data from"};
    SA2A_LIST_FOREACH (sa2a_source_t, source, &ex->sources, node) {
        if (source->state != SA2A_SOURCE_ENDED && (src == SA2A_ANY_SOURCE || src == source->peer))
            name_owing(&part, source->link, part.n_ranks == 0 ? remark_on_source(source) : NULL);
    }
    end_part(&part);
}

static void describe_destinations(sa2a_exchange_t *ex, sa2a_error_t *error)
{
    part_t part = {error, "waiting to send to"};
    SA2A_LIST_FOREACH (sa2a_outbox_t, outbox, &ex->outboxes, node) {
        bool starved = !sa2a_list_empty(&outbox->backlog);
        if (outbox->flow != NULL && (outbox->finished || starved))
            name_owing(&part, outbox->link,
                       !starved          ? NULL
                       : outbox->granted ? "it is not extracting"
                                         : "it has not opened this edge");
    }
    end_part(&part);
}

/* Edges for this op id that no exchange has claimed: a later round's, or the sign of a mistake. */
static void describe_strays(sa2a_exchange_t *ex, sa2a_error_t *error)
{
    part_t part = {error, "unclaimed data from"};
    size_t searched = 0;
    SA2A_LIST_FOREACH (sa2a_source_t, source, &ex->coll->sources, coll_node) {
        if (++searched > STRAYS_SEARCHED)
            break;
        if (source->claimed || source->op_id != ex->op_id)
            continue;
        if ((source->flags ^ ex->wire_flags) & SA2A_FLAG_DISCOVER)
            name_rank(&part, source->peer, "it differs in SA2A_DISCOVER");
        else if (!sa2a_exchange_discovers(ex) && sa2a_exchange_source(ex, source->peer) == NULL)
            name_rank(&part, source->peer, "not listed as a source");
    }
    end_part(&part);
}

sa2a_status_t sa2a_exchange_describe_timeout(sa2a_exchange_t *ex, int src)
{
    sa2a_error_t error;
    sa2a_error_set(&error, SA2A_TIMEOUT, -1, "exchange %" PRIu64 " on rank %d timed out", ex->op_id,
                   ex->coll->net->rank);
    if (!ex->finished)
        sa2a_error_append(&error, "; it has not finished inserting");
    describe_sources(ex, src, &error);
    if (src == SA2A_ANY_SOURCE)
        describe_destinations(ex, &error);

    const sa2a_link_t *partner = sa2a_discovery_partner(ex);
    if (partner != NULL)
        name_owing(&(part_t){&error, "waiting for the end of discovery from"}, partner, NULL);
    describe_strays(ex, &error);
    return sa2a_error_repeat(&error);
}
