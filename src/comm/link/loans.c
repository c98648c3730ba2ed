/* Loans of pool blocks, over any transport that can pass a slab. The owner offers a slab once; when
 * the peer answers that it has mapped it, blocks in it travel as loans, which the peer releases. */
#include "comm/gpu/gpu.h"
#include "comm/link/link.h"

#include <stdlib.h>
#include <sys/mman.h>

#define NO_LOAN UINT32_MAX

/* The ordinal of an ANSWER that says that the refusal may pass. */
enum { OFFER_AGAIN = 1 };

/* How much of a body is fetched as its record arrives, which hides the trip to the owner's core. */
#define PREFETCHED_BYTES SA2A_KIB

typedef enum mapping_state { OFFERED, MAPPED, REFUSED } mapping_state_t;

/* An orphan is evacuated as its owner goes only if that is this quick. Otherwise its bodies are
 * probably about to be read, and it waits for a trim or for the idle time. */
#define PROMPT_EVACUATION_MAX SA2A_MIB

/* A mapping is an export, which uses `state`, or an import, which uses the fields after that. An
 * orphan is an import that has outlived its endpoint or been dropped, and has no `ep`. */
typedef struct mapping {
    sa2a_list_t node;
    uint32_t id;
    mapping_state_t state;
    sa2a_slab_t *slab;
    int device; /* for a device slab: this rank's GPU, or -1 if it is on another */
    sa2a_context_t *ctx;
    sa2a_endpoint_t *ep;
    sa2a_list_t borrowings;
    size_t weighed_at; /* the bytes in use when an orphan was last found not worth evacuating */
} mapping_t;

typedef struct sa2a_loan {
    sa2a_block_t *block; /* NULL while the entry is free */
    uint32_t next_free;
} loan_t;

typedef struct borrowing {
    sa2a_block_t block;
    sa2a_list_t node;
    mapping_t *import;
    sa2a_parts_t *parts; /* the retained chunks in it, or NULL */
    uint32_t loan;
} borrowing_t;

void sa2a_loans_init(sa2a_loans_t *loans)
{
    *loans = (sa2a_loans_t){.first_free = NO_LOAN};
    sa2a_list_init(&loans->exports);
    sa2a_list_init(&loans->imports);
    sa2a_list_init(&loans->missed);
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
        sa2a_list_init(&mapping->borrowings);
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

static void note_refusal(sa2a_endpoint_t *ep, mapping_t *export, const char *reason)
{
    export->state = REFUSED;
    if (ep->counters.mappings_refused++ == 0)
        sa2a_log(&ep->ctx->config.log, SA2A_LOG_WARN,
                 "a slab is not shared with rank %d, so its chunks are copied: %s", ep->peer,
                 reason);
}

static mapping_state_t offer(sa2a_endpoint_t *ep, const sa2a_slab_t *slab)
{
    mapping_t *export = mapping_add(&ep->loans.exports, slab->id);
    if (export == NULL)
        return REFUSED;
    sa2a_conn_t *conn = sa2a_endpoint_slab_conn(ep);
    sa2a_status_t status = conn->transport->ops->export_slab(conn, slab);
    if (status == SA2A_AGAIN) {
        mapping_free(export);
        return OFFERED; /* The flow waits, and then makes the offer again. */
    }
    if (status == SA2A_OK) {
        sa2a_record_t record = {
            .type = SA2A_RECORD_OFFER, .count = slab->id, .ordinal = slab->size};
        if (slab->memory == SA2A_MEMORY_DEVICE)
            sa2a_gpu_sign_offer(ep->ctx->gpu, &record);
        sa2a_endpoint_post(ep, &record, NULL, 0, NULL);
    } else {
        note_refusal(ep, export, sa2a_last_error()->text);
    }
    return export->state;
}

static bool add_free_loans(sa2a_loans_t *loans)
{
    uint32_t n_loans = loans->n_entries == 0 ? 32 : 2 * loans->n_entries;
    loan_t *table = n_loans != 0 ? realloc(loans->table, n_loans * sizeof(*table)) : NULL;
    if (table == NULL)
        return false;
    for (uint32_t i = loans->n_entries; i < n_loans; i++)
        table[i] = (loan_t){.next_free = i + 1 < n_loans ? i + 1 : NO_LOAN};
    loans->first_free = loans->n_entries;
    loans->table = table;
    loans->n_entries = n_loans;
    return true;
}

static sa2a_gauge_t *lent_like(sa2a_context_t *ctx, const sa2a_block_t *block)
{
    return block->memory == SA2A_MEMORY_DEVICE ? &ctx->device_lent : &ctx->lent;
}

static uint64_t size_to_self(const sa2a_endpoint_t *ep, const sa2a_block_t *block)
{
    return ep->peer == ep->ctx->rank && block->memory != SA2A_MEMORY_DEVICE ? block->size : 0;
}

/* Past half the limit, bodies are copied, so a receiver that keeps them cannot starve this rank. */
static bool within_cap(sa2a_context_t *ctx, const sa2a_block_t *block)
{
    uint64_t limit = block->memory == SA2A_MEMORY_DEVICE ? ctx->pool.device_limit : ctx->pool.limit;
    return limit == 0 || lent_like(ctx, block)->now + block->size <= limit / 2;
}

SA2A_NOINLINE sa2a_lending_t sa2a_loans_lend(sa2a_endpoint_t *ep, const sa2a_message_t *message,
                                             sa2a_span_t *span)
{
    sa2a_loans_t *loans = &ep->loans;
    sa2a_block_t *block = message->block;
    const sa2a_slab_t *slab = block->slab;
    if (!sa2a_endpoint_lends(ep) || slab == NULL || !within_cap(ep->ctx, block))
        return SA2A_LEND_REFUSED;

    const mapping_t *export = mapping_find(&loans->exports, slab->id);
    mapping_state_t state = export != NULL ? export->state : offer(ep, slab);
    if (state == OFFERED || (state == MAPPED && block->unwritten != 0))
        return SA2A_LEND_LATER;
    if (state == REFUSED || (loans->first_free == NO_LOAN && !add_free_loans(loans)))
        return SA2A_LEND_REFUSED;

    uint32_t token = loans->first_free;
    loans->first_free = loans->table[token].next_free;
    loans->table[token].block = sa2a_block_ref(block);
    sa2a_gauge_add(lent_like(ep->ctx, block), block->size);
    ep->ctx->lent_to_self += size_to_self(ep, block);
    *span = (sa2a_span_t){message->len, (uint64_t)(message->data - slab->base), slab->id, token};
    return SA2A_LENT;
}

static void end_loan(sa2a_endpoint_t *ep, uint32_t token)
{
    sa2a_loans_t *loans = &ep->loans;
    sa2a_block_t *block = loans->table[token].block;
    loans->table[token] = (loan_t){.next_free = loans->first_free};
    loans->first_free = token;
    sa2a_gauge_sub(lent_like(ep->ctx, block), block->size);
    ep->ctx->lent_to_self -= size_to_self(ep, block);
    sa2a_block_unref(block);
}

/* Takes back a range that the peer no longer needs, unless something else here holds the block. */
static SA2A_NOINLINE const char *take_back_part(sa2a_endpoint_t *ep, sa2a_block_t *block,
                                                uint64_t offset, uint64_t len)
{
    const sa2a_slab_t *slab = block->slab;
    if (offset > slab->size || len > slab->size - offset)
        return "the release of a range outside its slab";
    if (block->refs > 1 || block->memory != SA2A_MEMORY_HOST || !sa2a_pool_owns(block))
        return NULL;
    size_t before = block->size;
    ep->ctx->lent_to_self -= size_to_self(ep, block);
    sa2a_pool_cut(block, slab->base + offset, len);
    ep->ctx->lent_to_self += size_to_self(ep, block);
    sa2a_gauge_sub(&ep->ctx->lent, before - block->size);
    return NULL;
}

static const char *receive_release(sa2a_endpoint_t *ep, const sa2a_record_t *record)
{
    uint32_t token = record->count;
    if (token >= ep->loans.n_entries || ep->loans.table[token].block == NULL)
        return "the release of a loan that it does not have";
    if (SA2A_UNLIKELY(record->ordinal != 0))
        return take_back_part(ep, ep->loans.table[token].block, record->round, record->ordinal);
    end_loan(ep, token);
    return NULL;
}

static void receive_answer(sa2a_endpoint_t *ep, const sa2a_record_t *record)
{
    /* The slab may have been dropped since it was offered. */
    mapping_t *export = mapping_find(&ep->loans.exports, record->count);
    if (export != NULL && export->state == OFFERED && record->ordinal == OFFER_AGAIN)
        mapping_free(export);
    else if (export != NULL && (record->flags & SA2A_FLAG_FAILED))
        note_refusal(ep, export, "that rank could not map it");
    else if (export != NULL)
        export->state = MAPPED;
    sa2a_tx_resume_flows(ep);
}

void sa2a_loans_forget_slab(sa2a_endpoint_t *ep, const sa2a_slab_t *slab)
{
    mapping_t *export = mapping_find(&ep->loans.exports, slab->id);
    if (export == NULL)
        return;
    if (export->state != REFUSED)
        sa2a_endpoint_post(ep, &(sa2a_record_t){.type = SA2A_RECORD_DROP, .count = slab->id}, NULL,
                           0, NULL);
    mapping_free(export);
}

/* ---- The borrower's side ---- */

static const char *receive_offer(sa2a_endpoint_t *ep, const sa2a_record_t *record)
{
    if (mapping_find(&ep->loans.imports, record->count) != NULL)
        return "the same slab twice";

    sa2a_record_t answer = {.type = SA2A_RECORD_ANSWER, .count = record->count};
    sa2a_conn_t *conn = sa2a_endpoint_slab_conn(ep);
    mapping_t *import = mapping_add(&ep->loans.imports, record->count);
    sa2a_status_t status =
        import != NULL && conn != NULL
            ? conn->transport->ops->import_slab(conn, record->count, record->ordinal, &import->slab)
            : SA2A_ERR_NO_MEMORY;
    if (status == SA2A_AGAIN) {
        sa2a_list_remove(&import->node);
        sa2a_list_append(&ep->loans.missed, &import->node);
        return NULL;
    }
    if (status != SA2A_OK) {
        answer.flags = SA2A_FLAG_FAILED;
        if (import != NULL)
            mapping_free(import);

        /* The chunks will now come through the network transport. Connecting it from this side
         * reports a lack of descriptors, which waiting for them would not. It is deferred, since
         * that transport may be the one that is delivering this record. */
        sa2a_endpoint_ask(ep, SA2A_DUE_CONNECT);
    } else {
        import->ctx = ep->ctx;
        import->ep = ep;
        if (import->slab->memory == SA2A_MEMORY_DEVICE)
            import->device = sa2a_gpu_device_of_offer(ep->ctx->gpu, record);
    }
    sa2a_endpoint_post(ep, &answer, NULL, 0, NULL);
    return NULL;
}

void sa2a_endpoint_retry_slabs(sa2a_endpoint_t *ep)
{
    SA2A_LIST_FOREACH (mapping_t, missed, &ep->loans.missed, node) {
        sa2a_record_t answer = {.type = SA2A_RECORD_ANSWER,
                                .flags = SA2A_FLAG_FAILED,
                                .count = missed->id,
                                .ordinal = OFFER_AGAIN};
        mapping_free(missed);
        sa2a_endpoint_post(ep, &answer, NULL, 0, NULL);
    }
    sa2a_tx_resume_flows(ep);
}

static void post_release(sa2a_endpoint_t *ep, uint32_t token)
{
    sa2a_endpoint_post(ep, &(sa2a_record_t){.type = SA2A_RECORD_RELEASE, .count = token}, NULL, 0,
                       NULL);
}

static void give_back(sa2a_block_t *block)
{
    borrowing_t *borrowing = SA2A_CONTAINER_OF(block, borrowing_t, block);
    mapping_t *import = borrowing->import;
    uint32_t token = borrowing->loan;
    sa2a_list_remove(&borrowing->node);
    sa2a_cache_put(&import->ctx->borrowings, borrowing);
    if (SA2A_LIKELY(import->ep != NULL))
        post_release(import->ep, token);
    else if (sa2a_list_empty(&import->borrowings))
        mapping_free(import);
}

static void give_back_part(sa2a_block_t *block, const uint8_t *data, size_t len)
{
    const borrowing_t *borrowing = SA2A_CONTAINER_OF(block, borrowing_t, block);
    const mapping_t *import = borrowing->import;
    if (import->ep == NULL)
        return;
    sa2a_record_t record = {.type = SA2A_RECORD_RELEASE,
                            .count = borrowing->loan,
                            .round = (uint64_t)(data - import->slab->base),
                            .ordinal = len};
    sa2a_endpoint_post(import->ep, &record, NULL, 0, NULL);
}

sa2a_parts_t *sa2a_context_parts_of(sa2a_context_t *ctx, sa2a_block_t *block)
{
    if (block->memory != SA2A_MEMORY_HOST)
        return NULL;
    if (block->release == give_back)
        return sa2a_parts_create(&ctx->part_caches, block, give_back_part,
                                 &SA2A_CONTAINER_OF(block, borrowing_t, block)->parts);
    return sa2a_pool_owns(block) ? sa2a_parts_create(&ctx->part_caches, block, sa2a_pool_cut, NULL)
                                 : NULL;
}

void sa2a_block_evict(sa2a_block_t *block)
{
    if (block == NULL || block->release != give_back || block->memory != SA2A_MEMORY_HOST)
        return;
    const sa2a_slab_t *slab = SA2A_CONTAINER_OF(block, borrowing_t, block)->import->slab;
    if (slab->origin != SA2A_SLAB_IMPORTED)
        return;

    /* A read fault maps the pages around it too. The mapping is shared, so no bytes are lost. */
    const uintptr_t around = 64 * SA2A_KIB, base = (uintptr_t)slab->base;
    uintptr_t data = (uintptr_t)block->data;
    size_t start = sa2a_excess(data / around * around, base);
    size_t end = sa2a_min(sa2a_align_up(data + block->size, around) - base, slab->size);
    madvise(slab->base + start, end - start, MADV_DONTNEED);
}

SA2A_NOINLINE const char *sa2a_loans_borrow(sa2a_endpoint_t *ep, const sa2a_span_t *span,
                                            sa2a_body_t *body)
{
    mapping_t *import = mapping_find(&ep->loans.imports, span->slab);
    if (import == NULL)
        return "a body in a slab that is not mapped";
    sa2a_slab_t *slab = import->slab;
    if (span->offset > slab->size || span->len > slab->size - span->offset)
        return "a body outside its slab";

    borrowing_t *borrowing = sa2a_cache_get(&ep->ctx->borrowings, sizeof(*borrowing));
    if (borrowing == NULL) {
        post_release(ep, span->token);
        return NULL;
    }
    borrowing->block = (sa2a_block_t){
        slab->base + span->offset, span->len, NULL, 1, give_back, slab->memory, import->device, 0};
    borrowing->import = import;
    borrowing->parts = NULL;
    borrowing->loan = span->token;
    sa2a_list_append(&import->borrowings, &borrowing->node);
    body->block = &borrowing->block;
    body->data = borrowing->block.data;
    if (slab->memory != SA2A_MEMORY_DEVICE)
        sa2a_prefetch_for_later(body->data, sa2a_min(span->len, PREFETCHED_BYTES));
    return NULL;
}

/* ---- Orphans ----
 * Nobody gives back the free pages of a slab whose owner has died, and a reader must not, since it
 * does not know what the others are reading. So each reader copies out the little that it needs. */

static size_t visit_range(const sa2a_block_t *block, sa2a_evacuation_t *evacuation)
{
    uintptr_t start = (uintptr_t)block->data;
    if (evacuation != NULL)
        sa2a_slab_keep(evacuation, block->data, block->size);
    return sa2a_page_up(start + block->size) - sa2a_page_down(start);
}

/* Returns the bytes of the pages that are in use. With an `evacuation`, it keeps each range. */
static size_t visit_ranges(mapping_t *import, sa2a_evacuation_t *evacuation)
{
    size_t bytes = 0;
    SA2A_LIST_FOREACH (borrowing_t, borrowing, &import->borrowings, node) {
        const sa2a_parts_t *parts = borrowing->parts;
        if (parts == NULL || !sa2a_parts_are_all(parts)) {
            bytes += visit_range(&borrowing->block, evacuation);
            continue;
        }
        for (const sa2a_block_t *part = NULL; (part = sa2a_parts_next(parts, part)) != NULL;)
            bytes += visit_range(part, evacuation);
    }
    return bytes;
}

/* A network card that is forwarding from the slab would go on reading the owner's pages. */
static bool is_being_sent(const mapping_t *orphan)
{
    SA2A_LIST_FOREACH (sa2a_endpoint_t, ep, &orphan->ctx->endpoints, node) {
        SA2A_LIST_FOREACH (sa2a_packet_t, packet, &ep->tx.packets, ep_node) {
            if ((uintptr_t)packet->payload - (uintptr_t)orphan->slab->base < orphan->slab->size)
                return true;
        }
    }
    return false;
}

/* Evacuates an orphan if that copies at most `most` bytes, and halves its memory or frees a great
 * deal of address space. */
static void shrink_orphan(mapping_t *orphan, size_t most)
{
    sa2a_slab_t *slab = orphan->slab;
    if (slab->origin == SA2A_SLAB_LOCAL)
        return;
    size_t in_use = visit_ranges(orphan, NULL);
    if (in_use > most || in_use == orphan->weighed_at || is_being_sent(orphan))
        return;
    orphan->weighed_at = in_use;
    bool sparse = slab->origin == SA2A_SLAB_IMPORTED && in_use <= slab->size / 32;
    sa2a_evacuation_t evacuation;
    if ((sparse || in_use <= sa2a_slab_resident(slab) / 2) &&
        sa2a_slab_begin_evacuation(slab, &evacuation)) {
        visit_ranges(orphan, &evacuation);
        sa2a_slab_end_evacuation(&evacuation);
    }
}

void sa2a_loans_shrink_orphans(sa2a_context_t *ctx)
{
    SA2A_LIST_FOREACH (mapping_t, orphan, &ctx->orphans, node)
        shrink_orphan(orphan, SIZE_MAX);
}

static void end_import(mapping_t *import)
{
    if (sa2a_list_empty(&import->borrowings)) {
        mapping_free(import);
        return;
    }
    import->ep = NULL;
    sa2a_list_remove(&import->node);
    sa2a_list_append(&import->ctx->orphans, &import->node);
    shrink_orphan(import, PROMPT_EVACUATION_MAX);
}

/* ---- Both sides ---- */

const char *sa2a_loans_receive(sa2a_endpoint_t *ep, const sa2a_record_t *record)
{
    if (record->type == SA2A_RECORD_RELEASE)
        return receive_release(ep, record);
    if (record->type == SA2A_RECORD_OFFER)
        return receive_offer(ep, record);
    if (record->type == SA2A_RECORD_ANSWER) {
        receive_answer(ep, record);
    } else {
        mapping_t *import = mapping_find(&ep->loans.imports, record->count);
        if (import != NULL)
            end_import(import);
    }
    return NULL;
}

static void free_table(sa2a_loans_t *loans)
{
    free(loans->table);
    loans->table = NULL;
    loans->n_entries = 0;
    loans->first_free = NO_LOAN;
}

void sa2a_loans_end(sa2a_endpoint_t *ep)
{
    sa2a_loans_t *loans = &ep->loans;
    SA2A_LIST_FOREACH (mapping_t, export, &loans->exports, node)
        mapping_free(export);
    SA2A_LIST_FOREACH (mapping_t, missed, &loans->missed, node)
        mapping_free(missed);
    SA2A_LIST_FOREACH (mapping_t, import, &loans->imports, node)
        end_import(import);

    /* The peer may still be reading what it borrowed, and will never say when it has done. */
    bool withheld = false;
    for (uint32_t token = 0; token < loans->n_entries; token++) {
        if (loans->table[token].block != NULL) {
            sa2a_pool_withhold(sa2a_block_whole(loans->table[token].block),
                               sa2a_endpoint_reader(ep));
            end_loan(ep, token);
            withheld = true;
        }
    }
    free_table(loans);
    if (withheld)
        sa2a_pool_reap(&ep->ctx->pool);
}

void sa2a_loans_trim(sa2a_endpoint_t *ep)
{
    sa2a_loans_t *loans = &ep->loans;
    SA2A_LIST_FOREACH (mapping_t, import, &loans->imports, node)
        sa2a_slab_evict(import->slab);
    for (uint32_t token = 0; token < loans->n_entries; token++) {
        if (loans->table[token].block != NULL)
            return;
    }
    free_table(loans);
}

static void count_imports(sa2a_list_t *imports, sa2a_comm_counters_t *counters)
{
    SA2A_LIST_FOREACH (mapping_t, import, imports, node) {
        if (import->slab->memory != SA2A_MEMORY_DEVICE) {
            counters->peer_pool_bytes += import->slab->size;
            counters->peer_resident_bytes += sa2a_slab_resident(import->slab);
        }
    }
}

void sa2a_context_count_imports(sa2a_context_t *ctx, sa2a_comm_counters_t *counters)
{
    count_imports(&ctx->orphans, counters);
    SA2A_LIST_FOREACH (sa2a_endpoint_t, ep, &ctx->endpoints, node) {
        if (ep->peer != ctx->rank)
            count_imports(&ep->loans.imports, counters);
    }
}
