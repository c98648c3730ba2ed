#include "comm/record.h"

#include <string.h>

static bool can_have_span(uint8_t type)
{
    return type == SA2A_RECORD_FRAME || type == SA2A_RECORD_ATTACHMENT ||
           type == SA2A_RECORD_FRAGMENT || type == SA2A_RECORD_PIPE;
}

static const char *check_span(const sa2a_head_t *head, size_t payload_len)
{
    const sa2a_span_t *span = &head->span;
    bool fragment = head->record.type == SA2A_RECORD_FRAGMENT;
    if (span->len == 0 || span->len > SA2A_BODY_MAX)
        return "a body of an impossible length";
    if (head->record.flags & SA2A_FLAG_SHARED) {
        bool carried = (head->record.flags & SA2A_FLAG_CARRIED) || payload_len != 0;
        return carried || fragment ? "a body that is both shared and carried" : NULL;
    }
    if (payload_len == 0 || span->offset > span->len || payload_len > span->len - span->offset)
        return "a fragment outside its body";
    if (fragment == (span->offset + payload_len == span->len))
        return "a body that ends in the wrong fragment";
    return NULL;
}

const char *sa2a_head_decode(const void *bytes, size_t len, size_t payload_len, sa2a_head_t *head)
{
    if (len < sizeof(head->record) || len > sizeof(head->record) + SA2A_RING_INLINE_MAX)
        return "a record of an impossible length";
    memcpy(&head->record, bytes, sizeof(head->record));
    const uint8_t *rest = (const uint8_t *)bytes + sizeof(head->record);
    size_t rest_len = len - sizeof(head->record);

    if (head->record.version != SA2A_WIRE_VERSION)
        return "a record of another wire version";
    if (head->record.type == 0 || head->record.type >= SA2A_RECORD_TYPES)
        return "a record of an unknown type";

    if ((head->record.flags & (SA2A_FLAG_SHARED | SA2A_FLAG_CARRIED)) == 0) {
        head->span = (sa2a_span_t){.len = rest_len};
        head->body = rest;
        if (rest_len > SA2A_INLINE_MAX && head->record.type != SA2A_RECORD_FRAME)
            return "a record of an impossible length";
        bool fragment = head->record.type == SA2A_RECORD_FRAGMENT;
        return payload_len != 0 || fragment ? "a payload with no span" : NULL;
    }
    if (!can_have_span(head->record.type) || rest_len != sizeof(head->span))
        return "a misplaced span";
    memcpy(&head->span, rest, sizeof(head->span));
    head->body = NULL;
    return check_span(head, payload_len);
}
