/* Slab sharing, above every transport that can pass a slab. The owner offers a slab once; when the
 * peer answers that it has mapped it, blocks in it travel as loans, which the peer releases. */
#include "comm/gpu/gpu.h"
#include "comm/internal.h"
#include "util/error.h"

#include <stdlib.h>

#define NO_LOAN UINT32_MAX

/* How much of a body is fetched as its record arrives, which hides the trip to the owner's core. */
#define PREFETCHED_BYTES SA2A_KIB

typedef enum mapping_state { OFFERED, MAPPED, REFUSED } mapping_state_t;

/* An export has a state, and an import a slab. */
typedef struct mapping {
    sa2a_list_t node;
    uint32_t id;
    mapping_state_t state;
    sa2a_slab_t *slab;
} mapping_t;

typedef struct sa2a_loan {
    sa2a_block_t *block; /* NULL while the entry is free */
    uint32_t next_free;
} loan_t;

typedef struct borrowing {
    sa2a_block_t block;
    sa2a_link_t *link;
    sa2a_slab_t *slab;
    uint32_t loan;
} borrowing_t;

void sa2a_share_init(sa2a_sharing_t *sharing)
{
    *sharing = (sa2a_sharing_t){.first_free_loan = NO_LOAN};
    sa2a_list_init(&sharing->exports);
    sa2a_list_init(&sharing->imports);
}

static mapping_t *mapping_find(sa2a_list_t *mappings, uint32_t id)
{
    SA2A_LIST_FOREACH (mapping_t, mapping, mappings, node) {
        if (mapping->id == id) {
            sa2a_list_remove(&mapping->node);
            sa2a_list_insert_after(mappings, &mapping->node);
            return mapping;
        }
    }
    return NULL;
}

static mapping_t *mapping_add(sa2a_list_t *mappings, uint32_t id)
{
    mapping_t *mapping = malloc(sizeof(*mapping));
    if (mapping != NULL) {
        *mapping = (mapping_t){.id = id, .state = OFFERED};
        sa2a_list_insert_after(mappings, &mapping->node);
    }
    return mapping;
}

static void mapping_free(mapping_t *mapping)
{
    sa2a_list_remove(&mapping->node);
    if (mapping->slab != NULL)
        sa2a_slab_unref(mapping->slab);
    free(mapping);
}

/* ---- The owner's side ---- */

static void note_refusal(sa2a_link_t *link, mapping_t *export, const char *reason)
{
    export->state = REFUSED;
    if (link->counters.mappings_refused++ == 0)
        sa2a_log(&link->net->config.log, SA2A_LOG_WARN,
                 "a slab is not shared with rank %d, so its chunks are copied: %s", link->peer,
                 reason);
}

static mapping_state_t offer(sa2a_link_t *link, const sa2a_slab_t *slab)
{
    mapping_t *export = mapping_add(&link->sharing.exports, slab->id);
    if (export == NULL)
        return REFUSED;
    sa2a_conn_t *conn = sa2a_link_slab_conn(link);
    if (conn->port->ops->export_slab(conn, slab) == SA2A_OK) {
        sa2a_record_t record = {
            .type = SA2A_RECORD_OFFER, .count = slab->id, .ordinal = slab->size};
        sa2a_link_post(link, &record, NULL, 0, NULL);
    } else {
        note_refusal(link, export, sa2a_last_error()->text);
    }
    return export->state;
}

static bool add_free_loans(sa2a_sharing_t *sharing)
{
    uint32_t n_loans = sharing->n_loans == 0 ? 32 : 2 * sharing->n_loans;
    loan_t *loans = n_loans != 0 ? realloc(sharing->loans, n_loans * sizeof(*loans)) : NULL;
    if (loans == NULL)
        return false;
    for (uint32_t i = sharing->n_loans; i < n_loans; i++)
        loans[i] = (loan_t){.next_free = i + 1 < n_loans ? i + 1 : NO_LOAN};
    sharing->first_free_loan = sharing->n_loans;
    sharing->loans = loans;
    sharing->n_loans = n_loans;
    return true;
}

static sa2a_gauge_t *lent_like(sa2a_net_t *net, const sa2a_block_t *block)
{
    return block->memory == SA2A_MEMORY_DEVICE ? &net->gpu->lent : &net->lent;
}

static uint64_t size_to_self(const sa2a_link_t *link, const sa2a_block_t *block)
{
    return link->peer == link->net->rank && block->memory != SA2A_MEMORY_DEVICE ? block->size : 0;
}

/* Past half the limit, bodies are copied, so a receiver that keeps them cannot starve this rank. */
static bool within_cap(sa2a_net_t *net, const sa2a_block_t *block)
{
    uint64_t limit = block->memory == SA2A_MEMORY_DEVICE ? net->pool.device_limit : net->pool.limit;
    return limit == 0 || lent_like(net, block)->now + block->size <= limit / 2;
}

SA2A_NOINLINE sa2a_lending_t sa2a_share_lend(sa2a_link_t *link, const sa2a_message_t *message,
                                             sa2a_span_t *span)
{
    sa2a_sharing_t *sharing = &link->sharing;
    sa2a_block_t *block = message->block;
    const sa2a_slab_t *slab = block->slab;
    if (!link->lends || slab == NULL || !within_cap(link->net, block))
        return SA2A_LEND_REFUSED;

    const mapping_t *export = mapping_find(&sharing->exports, slab->id);
    mapping_state_t state = export != NULL ? export->state : offer(link, slab);
    if (state == OFFERED || (state == MAPPED && block->unwritten != 0))
        return SA2A_LEND_LATER;
    if (state == REFUSED || (sharing->first_free_loan == NO_LOAN && !add_free_loans(sharing)))
        return SA2A_LEND_REFUSED;

    uint32_t token = sharing->first_free_loan;
    sharing->first_free_loan = sharing->loans[token].next_free;
    sharing->loans[token].block = sa2a_block_ref(block);
    sa2a_gauge_add(lent_like(link->net, block), block->size);
    link->net->lent_to_self += size_to_self(link, block);
    *span = (sa2a_span_t){message->len, (uint64_t)(message->data - slab->base), slab->id, token};
    return SA2A_LENT;
}

static void end_loan(sa2a_link_t *link, uint32_t token)
{
    sa2a_sharing_t *sharing = &link->sharing;
    sa2a_block_t *block = sharing->loans[token].block;
    sharing->loans[token] = (loan_t){.next_free = sharing->first_free_loan};
    sharing->first_free_loan = token;
    sa2a_gauge_sub(lent_like(link->net, block), block->size);
    link->net->lent_to_self -= size_to_self(link, block);
    sa2a_block_unref(block);
}

static const char *receive_release(sa2a_link_t *link, uint32_t token)
{
    if (token >= link->sharing.n_loans || link->sharing.loans[token].block == NULL)
        return "the release of a loan that it does not have";
    end_loan(link, token);
    return NULL;
}

static void receive_answer(sa2a_link_t *link, const sa2a_record_t *record)
{
    /* The slab may have been dropped since it was offered. */
    mapping_t *export = mapping_find(&link->sharing.exports, record->count);
    if (export != NULL && (record->flags & SA2A_FLAG_FAILED))
        note_refusal(link, export, "that rank could not map it");
    else if (export != NULL)
        export->state = MAPPED;
    sa2a_queue_resume_flows(link);
}

void sa2a_share_forget_slab(sa2a_link_t *link, const sa2a_slab_t *slab)
{
    mapping_t *export = mapping_find(&link->sharing.exports, slab->id);
    if (export == NULL)
        return;
    if (export->state != REFUSED)
        sa2a_link_post(link, &(sa2a_record_t){.type = SA2A_RECORD_DROP, .count = slab->id}, NULL, 0,
                       NULL);
    mapping_free(export);
}

/* ---- The borrower's side ---- */

static const char *receive_offer(sa2a_link_t *link, const sa2a_record_t *record)
{
    if (mapping_find(&link->sharing.imports, record->count) != NULL)
        return "the same slab twice";

    sa2a_record_t answer = {.type = SA2A_RECORD_ANSWER, .count = record->count};
    sa2a_conn_t *conn = sa2a_link_slab_conn(link);
    mapping_t *import = mapping_add(&link->sharing.imports, record->count);
    if (import == NULL || conn == NULL ||
        conn->port->ops->import_slab(conn, record->count, record->ordinal, &import->slab) !=
            SA2A_OK) {
        answer.flags = SA2A_FLAG_FAILED;
        if (import != NULL)
            mapping_free(import);

        /* The chunks will come through the transport now. If that lacks descriptors too, making the
         * connection says so, where receiving would lose them without a word. That is left to the
         * service task, since this record may have come through the transport, which is not to be
         * re-entered. */
        link->wide_due = true;
        sa2a_link_wake(link);
    }
    sa2a_link_post(link, &answer, NULL, 0, NULL);
    return NULL;
}

static void post_release(sa2a_link_t *link, uint32_t token)
{
    sa2a_link_post(link, &(sa2a_record_t){.type = SA2A_RECORD_RELEASE, .count = token}, NULL, 0,
                   NULL);
}

static void give_back(sa2a_block_t *block)
{
    borrowing_t *borrowing = SA2A_CONTAINER_OF(block, borrowing_t, block);
    post_release(borrowing->link, borrowing->loan);
    sa2a_slab_unref(borrowing->slab);
    sa2a_cache_put(&borrowing->link->net->borrowings, borrowing);
}

SA2A_NOINLINE const char *sa2a_share_borrow(sa2a_link_t *link, const sa2a_span_t *span,
                                            sa2a_body_t *body)
{
    const mapping_t *import = mapping_find(&link->sharing.imports, span->slab);
    if (import == NULL)
        return "a body in a slab that is not mapped";
    sa2a_slab_t *slab = import->slab;
    if (span->offset > slab->size || span->len > slab->size - span->offset)
        return "a body outside its slab";

    borrowing_t *borrowing = sa2a_cache_get(&link->net->borrowings, sizeof(*borrowing));
    if (borrowing == NULL) {
        post_release(link, span->token);
        return NULL;
    }
    slab->refs++;
    *borrowing = (borrowing_t){.block = {slab->base + span->offset, span->len, NULL, 1, give_back,
                                         slab->memory, slab->device},
                               .link = link,
                               .slab = slab,
                               .loan = span->token};
    body->block = &borrowing->block;
    body->data = borrowing->block.data;
    if (slab->memory != SA2A_MEMORY_DEVICE)
        sa2a_prefetch_for_later(body->data, sa2a_min(span->len, PREFETCHED_BYTES));
    return NULL;
}

const char *sa2a_share_receive(sa2a_link_t *link, const sa2a_record_t *record)
{
    if (record->type == SA2A_RECORD_RELEASE)
        return receive_release(link, record->count);
    if (record->type == SA2A_RECORD_OFFER)
        return receive_offer(link, record);
    if (record->type == SA2A_RECORD_ANSWER) {
        receive_answer(link, record);
    } else {
        mapping_t *import = mapping_find(&link->sharing.imports, record->count);
        if (import != NULL)
            mapping_free(import);
    }
    return NULL;
}

void sa2a_share_end(sa2a_link_t *link)
{
    sa2a_sharing_t *sharing = &link->sharing;
    SA2A_LIST_FOREACH (mapping_t, export, &sharing->exports, node)
        mapping_free(export);
    SA2A_LIST_FOREACH (mapping_t, import, &sharing->imports, node)
        mapping_free(import);

    /* The peer may still be reading what it borrowed, and will never say when it has done. */
    for (uint32_t token = 0; token < sharing->n_loans; token++) {
        if (sharing->loans[token].block != NULL) {
            sa2a_pool_retire(sharing->loans[token].block->slab);
            end_loan(link, token);
        }
    }
    free(sharing->loans);
    sa2a_share_init(sharing);
}
