#include "coll/describe.h"

#include "coll/discovery.h"
#include "coll/outbox.h"
#include "coll/source.h"
#include "util/error.h"

#include <inttypes.h>

/* ---- Why an edge is held up. Each returns NULL if it knows of no reason. ---- */

static const char *remark_on_source(const sa2a_source_t *source)
{
    if (source->state == SA2A_SOURCE_EXPECTED)
        return "nothing yet: does it list this rank?";
    return source->streaming && source->held > 0 ? "it streams: extract to make room" : NULL;
}

static const char *remark_on_outbox(const sa2a_outbox_t *outbox)
{
    if (!sa2a_exchange_streams(outbox->ex) ||
        (sa2a_list_empty(&outbox->credit.backlog) && outbox->control != SA2A_BLOCKED))
        return NULL;
    return outbox->credit.granted ? "it is not extracting" : "it has not opened this edge";
}

/* An edge for this op id that no exchange has claimed is a later round's, or a mistake. */
static const char *remark_on_stray(sa2a_exchange_t *ex, const sa2a_source_t *source)
{
    if (source->claimed || source->op_id != ex->op_id)
        return NULL;
    if ((source->flags ^ ex->wire_flags) & SA2A_FLAG_DISCOVER)
        return "it differs in SA2A_DISCOVER";
    if (!sa2a_exchange_discovers(ex) && sa2a_exchange_source(ex, source->peer) == NULL)
        return "not listed as a source";
    return NULL;
}

/* A link that carries nothing explains more than any of those. */
static const char *remark_on_link(const sa2a_link_t *link, const char *otherwise)
{
    const char *hindrance = sa2a_link_hindrance(link);
    return hindrance != NULL ? hindrance : otherwise;
}

/* ---- In one line, each part of which names only its first few ranks ---- */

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
    name_rank(part, link->peer, remark_on_link(link, remark));
    if (part->error->peer < 0)
        part->error->peer = link->peer;
}

static void end_part(const part_t *part)
{
    if (part->n_ranks > RANKS_NAMED)
        sa2a_error_append(part->error, " and %zu more", part->n_ranks - RANKS_NAMED);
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
        const char *remark = remark_on_outbox(outbox);
        if (!outbox->retired && (outbox->finished || remark != NULL))
            name_owing(&part, outbox->link, remark);
    }
    end_part(&part);
}

static void describe_strays(sa2a_exchange_t *ex, sa2a_error_t *error)
{
    part_t part = {error, "unclaimed data from"};
    size_t searched = 0;
    SA2A_LIST_FOREACH (sa2a_source_t, source, &ex->coll->sources, coll_node) {
        if (++searched > STRAYS_SEARCHED)
            break;
        const char *remark = remark_on_stray(ex, source);
        if (remark != NULL)
            name_rank(&part, source->peer, remark);
    }
    end_part(&part);
}

SA2A_COLD sa2a_status_t sa2a_exchange_describe_timeout(sa2a_exchange_t *ex, int src)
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

/* ---- In full ---- */

static void end_line(sa2a_text_t *text, const char *remark)
{
    if (remark != NULL)
        sa2a_text_add(text, " (%s)", remark);
    sa2a_text_add(text, "\n");
}

static void list_source(const sa2a_source_t *source, sa2a_text_t *text)
{
    size_t n_unextracted = 0;
    SA2A_LIST_FOREACH (sa2a_batch_t, batch, &source->batches, source_node)
        n_unextracted += batch->count;
    if (source->state == SA2A_SOURCE_EXPECTED)
        sa2a_text_add(text, "rank %d owes all its data", source->peer);
    else
        sa2a_text_add(text,
                      "rank %d owes the rest of its data; chunks arrived: %" PRIu64
                      ", not extracted: %zu",
                      source->peer, source->next_ordinal - sa2a_counter_origin, n_unextracted);
    end_line(text, remark_on_link(source->link, remark_on_source(source)));
}

static void list_outbox(const sa2a_outbox_t *outbox, sa2a_text_t *text)
{
    const char *starvation = remark_on_outbox(outbox);
    if (!outbox->finished)
        sa2a_text_add(text,
                      "this rank owes rank %d the rest of its data; chunks flushed: %" PRIu64
                      ", open writers: %u\n",
                      outbox->peer, outbox->next_ordinal - sa2a_counter_origin, outbox->n_writers);
    if (starvation != NULL)
        sa2a_text_add(text, "rank %d owes room for more", outbox->peer);
    else if (outbox->flow.pending > 0)
        sa2a_text_add(text, "rank %d has yet to take what was sent; messages: %u", outbox->peer,
                      outbox->flow.pending);
    else if (outbox->finished)
        sa2a_text_add(text, "rank %d owes an acknowledgement", outbox->peer);
    else
        return;
    end_line(text, remark_on_link(outbox->link, starvation));
}

/* Adds the sign of ranks that disagree on an op id: a silent source that has sent to another. */
static void list_stray(sa2a_exchange_t *ex, const sa2a_source_t *stray, sa2a_text_t *text)
{
    const char *remark = remark_on_stray(ex, stray);
    const sa2a_source_t *source = sa2a_exchange_source(ex, stray->peer);
    if (remark == NULL && !stray->claimed && stray->op_id != ex->op_id && source != NULL &&
        source->state == SA2A_SOURCE_EXPECTED)
        remark = "do the ranks agree on the op id?";
    if (remark != NULL)
        sa2a_text_add(text, "rank %d has sent unclaimed data for op id %" PRIu64 " (%s)\n",
                      stray->peer, stray->op_id, remark);
}

void sa2a_exchange_list_debts(sa2a_exchange_t *ex, sa2a_text_t *text)
{
    sa2a_text_add(text, "exchange %" PRIu64 " on rank %d ", ex->op_id, ex->coll->net->rank);
    if (ex->status < 0)
        sa2a_text_add(text, "has failed: %s\n", ex->error->text);
    else
        sa2a_text_add(text, "is %scomplete\n", ex->status == SA2A_OK ? "" : "not ");
    if (!sa2a_exchange_is_live(ex))
        return;

    if (!ex->finished)
        sa2a_text_add(text, "this rank has not finished inserting\n");
    SA2A_LIST_FOREACH (sa2a_source_t, source, &ex->sources, node) {
        if (source->state != SA2A_SOURCE_ENDED)
            list_source(source, text);
    }
    SA2A_LIST_FOREACH (sa2a_outbox_t, outbox, &ex->outboxes, node) {
        if (!outbox->retired)
            list_outbox(outbox, text);
    }
    const sa2a_link_t *partner = sa2a_discovery_partner(ex);
    if (partner != NULL) {
        sa2a_text_add(text, "rank %d owes the end of discovery", partner->peer);
        end_line(text,
                 remark_on_link(partner, "it, or a rank that it waits for, has not finished"));
    }
    if (ex->n_copying > 0)
        sa2a_text_add(text, "the GPU owes copies; batches: %zu\n", ex->n_copying);
    if (!sa2a_tally_is_settled(&ex->replies))
        sa2a_text_add(text, "this rank has replies on their way\n");
    SA2A_LIST_FOREACH (sa2a_source_t, source, &ex->coll->sources, coll_node)
        list_stray(ex, source, text);
}
