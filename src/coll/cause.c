/* Why an edge ended early, as kept here and as told to the other end. */
#include "coll/coll.h"
#include "util/error.h"
#include "util/text.h"

#include <inttypes.h>
#include <string.h>

typedef struct cause_head {
    int32_t status;
    int32_t peer;
} cause_head_t;

typedef struct cause {
    cause_head_t head;
    char text[sizeof(((sa2a_error_t *)NULL)->text)]; /* not terminated */
} cause_t;

SA2A_COLD void sa2a_describe_limit(const sa2a_coll_t *coll, uint64_t op_id, sa2a_error_t *cause)
{
    int rank = coll->net->rank;
    uint64_t limit = coll->net->config.params.memory_limit;
    sa2a_error_set(cause, SA2A_ERR_LIMIT, rank,
                   "holding exchange %" PRIu64 " passed rank %d's memory limit of %s (%" PRIu64
                   " bytes); use streaming (SA2A_STREAMING), or raise SA2A_MEMORY_LIMIT",
                   op_id, rank, sa2a_size_text(limit).text, limit);
}

void sa2a_describe_no_memory(const sa2a_coll_t *coll, uint64_t op_id, sa2a_error_t *cause)
{
    sa2a_error_set(cause, SA2A_ERR_NO_MEMORY, coll->net->rank,
                   "rank %d ran out of memory in exchange %" PRIu64, coll->net->rank, op_id);
}

sa2a_error_t *sa2a_cause_keep(sa2a_coll_t *coll, const sa2a_error_t *cause)
{
    sa2a_error_t *kept = malloc(sizeof(*kept));
    if (kept != NULL) {
        *kept = *cause;
        return kept;
    }
    sa2a_error_set(&coll->no_memory, SA2A_ERR_NO_MEMORY, coll->net->rank,
                   "rank %d ran out of memory while an exchange was failing", coll->net->rank);
    return &coll->no_memory;
}

SA2A_COLD void sa2a_cause_post(sa2a_link_t *link, const sa2a_record_t *record,
                               const sa2a_error_t *cause)
{
    cause_t wire = {.head = {cause->status, cause->peer}};
    size_t len = strnlen(cause->text, sizeof(wire.text));
    memcpy(wire.text, cause->text, len);
    sa2a_link_post(link, record, &wire, sizeof(wire.head) + len, NULL);
}

SA2A_COLD bool sa2a_cause_decode(const sa2a_net_t *net, const sa2a_body_t *body,
                                 sa2a_error_t *cause)
{
    cause_t wire;
    if (body->len < sizeof(wire.head) || body->len > sizeof(wire))
        return false;
    memcpy(&wire, body->data, body->len);
    if (wire.head.status >= 0 || wire.head.status < SA2A_ERR_SYSTEM || wire.head.peer < 0 ||
        wire.head.peer >= net->n_ranks)
        return false;
    sa2a_error_set(cause, (sa2a_status_t)wire.head.status, wire.head.peer, "%.*s",
                   (int)(body->len - sizeof(wire.head)), wire.text);
    return true;
}
