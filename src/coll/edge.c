#include "coll/edge.h"

#include "coll/frame.h"
#include "util/text.h"

void sa2a_topology_init(sa2a_topology_t *topology, const sa2a_exchange_params_t *params)
{
    topology->op_id = params->op_id;
    topology->alignment = (uint32_t)sa2a_max(params->alignment, SA2A_CHUNK_HEADER);
    topology->into = params->alloc != NULL ? SA2A_INTO_HOST : params->flags & SA2A_INTO_FLAGS;
    topology->wire_flags = (uint16_t)(sa2a_log2(topology->alignment) << SA2A_FLAG_ALIGNMENT_SHIFT |
                                      (params->flags & SA2A_STREAMING ? SA2A_FLAG_STREAMING : 0U) |
                                      (params->flags & SA2A_DISCOVER ? SA2A_FLAG_DISCOVER : 0U));
    if (SA2A_UNLIKELY(params->group != NULL))
        topology->group = sa2a_group_ref(params->group);
    sa2a_list_init(&topology->senders.list);
    sa2a_list_init(&topology->receivers.list);
}

/* ---- Sets of edges ---- */

static void place(sa2a_edge_table_t *table, sa2a_edge_t *edge)
{
    size_t mask = ((size_t)1 << table->order) - 1;
    size_t i = sa2a_edge_table_home(table, edge->peer);
    while (atomic_load_explicit(&table->slots[i], memory_order_relaxed) != NULL)
        i = (i + 1) & mask;
    atomic_store_explicit(&table->slots[i], edge, memory_order_release);
}

static _Atomic(sa2a_edge_t *) *direct_place(sa2a_edges_t *edges, int peer)
{
    return &edges->direct[(unsigned)peer % SA2A_DIRECT_EDGES];
}

static SA2A_NOINLINE bool grow(sa2a_edges_t *edges, sa2a_rank_t *rank, size_t more)
{
    /* A table is at most half full, and the first edge is never in it. */
    unsigned order = sa2a_log2(2 * (edges->count - 1 + more) - 1) + 1;
    size_t n_slots = (size_t)1 << order;
    sa2a_edge_table_t *table = sa2a_cache_get(&rank->edge_tables[order],
                                              sizeof(*table) + n_slots * sizeof(table->slots[0]));
    if (table == NULL)
        return false;
    table->outgrown = atomic_load_explicit(&edges->table, memory_order_relaxed);
    table->order = order;
    for (size_t i = 0; i < n_slots; i++)
        atomic_init(&table->slots[i], NULL);
    edges->table_room = (uint32_t)(n_slots / 2);
    SA2A_LIST_FOREACH (sa2a_edge_t, edge, &edges->list, node) {
        if (atomic_load_explicit(direct_place(edges, edge->peer), memory_order_relaxed) != edge) {
            place(table, edge);
            edges->table_room--;
        }
    }
    atomic_store_explicit(&edges->table, table, memory_order_release);
    return true;
}

bool sa2a_edges_reserve(sa2a_edges_t *edges, sa2a_rank_t *rank, int peer, size_t more)
{
    return atomic_load_explicit(direct_place(edges, peer), memory_order_relaxed) == NULL ||
           edges->table_room > 0 || grow(edges, rank, more);
}

void sa2a_edges_add(sa2a_edges_t *edges, sa2a_edge_t *edge)
{
    assert(sa2a_edges_find(edges, edge->peer) == NULL);
    sa2a_list_append(&edges->list, &edge->node);
    edges->count++;
    _Atomic(sa2a_edge_t *) *direct = direct_place(edges, edge->peer);
    if (SA2A_LIKELY(atomic_load_explicit(direct, memory_order_relaxed) == NULL)) {
        atomic_store_explicit(direct, edge, memory_order_release);
        return;
    }
    assert(edges->table_room > 0);
    edges->table_room--;
    place(atomic_load_explicit(&edges->table, memory_order_relaxed), edge);
}

void sa2a_edges_clear(sa2a_edges_t *edges, sa2a_rank_t *rank)
{
    sa2a_edge_table_t *table = atomic_load_explicit(&edges->table, memory_order_relaxed);
    while (table != NULL) {
        sa2a_edge_table_t *outgrown = table->outgrown;
        sa2a_cache_put(&rank->edge_tables[table->order], table);
        table = outgrown;
    }
}

/* ---- Causes ---- */

/* A cause on the wire. Its text has no terminator, and only the bytes in use are sent. */
typedef struct wire_cause {
    int32_t status;
    int32_t peer;
    char text[sizeof(((sa2a_error_t *)NULL)->text)];
} wire_cause_t;

const sa2a_error_t *sa2a_cause(sa2a_rank_t *rank, sa2a_status_t status, int peer,
                               const char *format, ...)
{
    va_list args;
    va_start(args, format);
    sa2a_error_vset(&rank->cause, status, peer, format, args);
    va_end(args);
    return &rank->cause;
}

const sa2a_error_t *sa2a_cause_mismatch(const sa2a_edge_t *edge, uint16_t flags)
{
    static const char *const modes[] = {"holding", "streaming"};
    const sa2a_topology_t *topology = edge->round->topology;
    sa2a_rank_t *rank = edge->rank;
    bool streams = flags & SA2A_FLAG_STREAMING;
    if (streams != sa2a_topology_streams(topology))
        return sa2a_cause(rank, SA2A_ERR_MISMATCH, edge->peer,
                          "the modes of exchange %" PRIu64
                          " differ: rank %d is %s and rank %d is %s",
                          topology->op_id, edge->peer, modes[streams], rank->id, modes[!streams]);
    return sa2a_cause(rank, SA2A_ERR_MISMATCH, edge->peer,
                      "in exchange %" PRIu64 ", rank %d needs alignment %u and rank %d gives %u",
                      topology->op_id, rank->id, topology->alignment, edge->peer,
                      sa2a_flags_alignment(flags));
}

const sa2a_error_t *sa2a_cause_limit(sa2a_rank_t *rank, uint64_t op_id)
{
    return sa2a_cause(rank, SA2A_ERR_LIMIT, rank->id,
                      "holding exchange %" PRIu64 " passed rank %d's memory limit of %s (%" PRIu64
                      " bytes); use streaming (SA2A_STREAMING), or raise SA2A_MEMORY_LIMIT",
                      op_id, rank->id, sa2a_size_text(rank->budget.limit).text, rank->budget.limit);
}

const sa2a_error_t *sa2a_cause_no_memory(sa2a_rank_t *rank, uint64_t op_id)
{
    return sa2a_cause(rank, SA2A_ERR_NO_MEMORY, rank->id,
                      "rank %d ran out of memory in exchange %" PRIu64, rank->id, op_id);
}

const sa2a_error_t *sa2a_cause_decode(sa2a_rank_t *rank, const sa2a_body_t *body)
{
    wire_cause_t wire;
    if (body->len < offsetof(wire_cause_t, text) || body->len > sizeof(wire))
        return NULL;
    memcpy(&wire, body->data, body->len);
    if (wire.status >= 0 || wire.status < SA2A_ERR_SYSTEM || wire.peer < 0 ||
        wire.peer >= sa2a_context_size(rank->ctx))
        return NULL;
    return sa2a_cause(rank, (sa2a_status_t)wire.status, wire.peer, "%.*s",
                      (int)(body->len - offsetof(wire_cause_t, text)), wire.text);
}

void sa2a_cause_post(sa2a_endpoint_t *ep, sa2a_record_t record, const sa2a_error_t *cause)
{
    wire_cause_t wire = {cause->status, cause->peer};
    size_t len = strnlen(cause->text, sizeof(wire.text));
    memcpy(wire.text, cause->text, len);
    sa2a_endpoint_post(ep, &record, &wire, offsetof(wire_cause_t, text) + len, NULL);
}

sa2a_error_t *sa2a_cause_keep(sa2a_rank_t *rank, const sa2a_error_t *cause)
{
    sa2a_error_t *kept = malloc(sizeof(*kept));
    if (kept != NULL)
        return memcpy(kept, cause, sizeof(*kept));
    sa2a_error_set(&rank->no_memory, SA2A_ERR_NO_MEMORY, rank->id,
                   "rank %d ran out of memory while an exchange was failing", rank->id);
    return &rank->no_memory;
}

void sa2a_cause_free(sa2a_rank_t *rank, sa2a_error_t *kept)
{
    if (SA2A_UNLIKELY(kept != NULL && kept != &rank->no_memory))
        free(kept);
}

/* ---- Descriptions of pending work ---- */

enum { RANKS_NAMED = 4 };

/* An endpoint that carries nothing explains a delay better than any other remark. */
static const char *best_remark(const sa2a_endpoint_t *ep, const char *remark)
{
    return sa2a_endpoint_hindrance(ep) != NULL ? sa2a_endpoint_hindrance(ep) : remark;
}

void sa2a_clause_add(sa2a_clause_t *clause, int peer, const char *remark)
{
    if (++clause->n_ranks > RANKS_NAMED)
        return;
    if (clause->n_ranks == 1)
        sa2a_error_append(clause->error, "; %s rank %d", clause->title, peer);
    else
        sa2a_error_append(clause->error, ", rank %d", peer);
    if (remark != NULL)
        sa2a_error_append(clause->error, " (%s)", remark);
}

void sa2a_clause_blame(sa2a_clause_t *clause, const sa2a_endpoint_t *ep, const char *remark)
{
    sa2a_clause_add(clause, sa2a_endpoint_peer(ep), best_remark(ep, remark));
    if (clause->error->peer < 0)
        clause->error->peer = sa2a_endpoint_peer(ep);
}

void sa2a_clause_end(const sa2a_clause_t *clause)
{
    if (clause->n_ranks > RANKS_NAMED)
        sa2a_error_append(clause->error, " and %zu more", clause->n_ranks - RANKS_NAMED);
}

void sa2a_pending_end_line(sa2a_text_t *text, const sa2a_endpoint_t *ep, const char *remark)
{
    if (best_remark(ep, remark) != NULL)
        sa2a_text_add(text, " (%s)", best_remark(ep, remark));
    sa2a_text_add(text, "\n");
}
