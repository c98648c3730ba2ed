/* Records: what ranks say to each other. docs/wire.md describes each one.
 *
 * A head is a record followed by either its body or, with SHARED or CARRIED, a span that says
 * where the body is. The structs are the wire format: fixed-width, unpadded, little-endian. */
#ifndef SA2A_COMM_RECORD_H
#define SA2A_COMM_RECORD_H

#include "util/base.h"

#include <string.h>

enum { SA2A_WIRE_VERSION = 2 };

typedef enum sa2a_record_type {
    /* Between endpoints. The first two have no sequence number. */
    SA2A_RECORD_PING = 1,
    SA2A_RECORD_PONG,
    SA2A_RECORD_OFFER,    /* count: slab; ordinal: its size */
    SA2A_RECORD_ANSWER,   /* count: slab; FAILED if it was not mapped */
    SA2A_RECORD_DROP,     /* count: slab */
    SA2A_RECORD_RELEASE,  /* count: loan; for a part of it, round: offset; ordinal: length */
    SA2A_RECORD_FRAGMENT, /* a part of a body; the last part comes with the body's own record */
    SA2A_RECORD_ABANDON,  /* count: the token of a body that will not be completed */
    SA2A_RECORD_GOODBYE,
    SA2A_RECORD_FAREWELL, /* acknowledges a goodbye */

    /* Between exchanges. `op_id` and `round` name an edge. */
    SA2A_RECORD_FRAME,      /* count: chunks; ordinal: its place in the edge */
    SA2A_RECORD_ATTACHMENT, /* the payloads of the frame before */
    SA2A_RECORD_ABORT,      /* ends an edge in place of END; the body is a cause */
    SA2A_RECORD_REFUSE,     /* the receiver wants no more of an edge; the body is a cause */
    SA2A_RECORD_ACK,
    SA2A_RECORD_CREDIT,       /* ordinal: total extracted; the body is the total that may be sent */
    SA2A_RECORD_EAGER_CREDIT, /* ordinal: bytes of eager credits returned */
    SA2A_RECORD_STEP, /* count: step of a discovery's end; with FAILED, the body is a cause */

    /* Between the ends of a plan's pipe. count: its kind; op_id: the receiving end. */
    SA2A_RECORD_PIPE,
    SA2A_RECORD_TYPES
} sa2a_record_type_t;

enum {
    SA2A_FLAG_SHARED = 1 << 0,  /* the body is in a slab that the receiver has mapped */
    SA2A_FLAG_CARRIED = 1 << 1, /* the body is the transport's payload */
    SA2A_FLAG_END = 1 << 2,
    SA2A_FLAG_WANT_ACK = 1 << 3,
    SA2A_FLAG_FAILED = 1 << 4,
    SA2A_FLAG_STREAMING = 1 << 5,
    SA2A_FLAG_DISCOVER = 1 << 6,
    SA2A_FLAG_EAGER = 1 << 7,       /* sent on eager credits, not in a window */
    SA2A_FLAG_ATTACHED = 1 << 8,    /* an attachment follows */
    SA2A_FLAG_FROM_PINNED = 1 << 9, /* the kind of memory that the body was sent in */
    SA2A_FLAG_FROM_DEVICE = 1 << 10,
    SA2A_FLAG_DIRECT = 1 << 11,    /* the transport's payload is device memory */
    SA2A_FLAG_ALIGNMENT_SHIFT = 12 /* the top four bits are log2 of the payloads' alignment */
};

static inline unsigned sa2a_flags_alignment(uint16_t flags)
{
    return 1U << (flags >> SA2A_FLAG_ALIGNMENT_SHIFT);
}

typedef struct sa2a_record {
    uint8_t version;
    uint8_t type;
    uint16_t flags;
    uint32_t count;
    uint64_t seq;
    uint64_t op_id;
    uint64_t round;
    uint64_t ordinal;
} sa2a_record_t;

/* Copies a record whose fields have just been set. A load that is wider than the stores it follows
 * waits for every earlier store, and one to a ring takes a trip to another core. The volatile keeps
 * the compiler from merging the loads. */
static inline void sa2a_record_copy(void *to, const volatile sa2a_record_t *from)
{
    uint8_t *bytes = to;
    uint64_t first = from->version | (uint64_t)from->type << 8 | (uint64_t)from->flags << 16 |
                     (uint64_t)from->count << 32;
    uint64_t seq = from->seq, op_id = from->op_id, round = from->round, ordinal = from->ordinal;
    memcpy(bytes, &first, sizeof(first));
    memcpy(bytes + offsetof(sa2a_record_t, seq), &seq, sizeof(seq));
    memcpy(bytes + offsetof(sa2a_record_t, op_id), &op_id, sizeof(op_id));
    memcpy(bytes + offsetof(sa2a_record_t, round), &round, sizeof(round));
    memcpy(bytes + offsetof(sa2a_record_t, ordinal), &ordinal, sizeof(ordinal));
}

/* Whether a sleeping peer must be woken for it. */
static inline bool sa2a_record_is_urgent(const sa2a_record_t *record)
{
    return record->type != SA2A_RECORD_RELEASE;
}

typedef struct sa2a_span {
    uint64_t len;    /* of the whole body */
    uint64_t offset; /* SHARED: in the slab. CARRIED: of this fragment in the body */
    uint32_t slab;
    uint32_t token; /* SHARED: the loan. CARRIED: the same for all fragments of a body */
} sa2a_span_t;

static_assert(sizeof(sa2a_record_t) == 40 && sizeof(sa2a_span_t) == 24, "no padding on the wire");

#define SA2A_HEAD_MAX ((size_t)504)
#define SA2A_INLINE_MAX (SA2A_HEAD_MAX - sizeof(sa2a_record_t))

/* Up to this length, copying a frame through a ring is faster than lending it and having it
 * back. */
#define SA2A_RING_INLINE_MAX (4 * SA2A_KIB)
#define SA2A_BODY_MAX (UINT64_C(1) << (SA2A_MAX_CHUNK_BITS + 1))

/* A head, decoded. */
typedef struct sa2a_head {
    sa2a_record_t record;
    sa2a_span_t span;    /* only `len` is set for an inline body */
    const uint8_t *body; /* an inline body, still in the sender's bytes; otherwise NULL */
} sa2a_head_t;

/* Checks all that can be checked without state. `payload_len` came with the head. Returns NULL,
 * or what is wrong. */
const char *sa2a_head_decode(const void *bytes, size_t len, size_t payload_len, sa2a_head_t *head);

#endif
