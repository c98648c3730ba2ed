/* The two calls that a writer makes for each chunk, for the compiler to inline. sa2a.h declares
 * them and includes this. Programs use nothing that is only here.
 *
 * The library exports both calls as well. Define SA2A_NO_INLINE to use those. */
#ifndef SA2A_INLINE_H
#define SA2A_INLINE_H

#include <sa2a/sa2a.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A writer starts with this. Programs have its layout compiled in, so it never changes. A version
 * with other frames can keep all of it zero, and so get every call. */
typedef struct sa2a_writer_cursor {
    unsigned char *next, *end; /* the free part of the frame */
    size_t alignment_mask;
    size_t n_chunks;
    unsigned char *payload; /* of the reservation */
    size_t bound;           /* 1 more than the reservation's length, or 0 if there is none */
    uint64_t header;        /* the reservation's, without its length */

    /* Chunks of these lengths that start before `run_end` share a header, and lie `run_step` bytes
     * apart. Meanwhile `end` and `bound` are zero, and `n_chunks` stands still. */
    unsigned char *run_end;
    size_t run_meta_len, run_len, run_step;
    size_t run_reserved; /* 1 while such a chunk is reserved, and otherwise 0 */
} sa2a_writer_cursor_t;

SA2A_API sa2a_status_t sa2a_writer_reserve_slowly(sa2a_writer_t *writer, const void *meta,
                                                  size_t meta_len, size_t max_len, void **data_p);
SA2A_API sa2a_status_t sa2a_writer_commit_slowly(sa2a_writer_t *writer, size_t len);

/* Inlining is not forced, since GCC would then refuse a caller that is built for another target. */
#if !defined(SA2A_INLINE) && !defined(SA2A_NO_INLINE) && defined(__OPTIMIZE__) && \
    !defined(__CUDACC__)
#define SA2A_INLINE extern inline __attribute__((gnu_inline))
#endif

#ifdef __cplusplus
#define SA2A_CAST(type, value) static_cast<type>(value)
#define SA2A_REINTERPRET(type, value) reinterpret_cast<type>(value)
#else
#define SA2A_CAST(type, value) ((type)(value))
#define SA2A_REINTERPRET(type, value) ((type)(value))
#endif

/* A frame's last reader still caches the lines ahead, and taking each back is a trip to its core.
 * On x86-64 the builtin would fetch the line only for reading. */
#ifdef __x86_64__
#define SA2A_PREFETCH_AHEAD(bytes, n) __asm__("prefetchw {" #n "(%0)|[%0+" #n "]}" : : "r"(bytes))
#else
#define SA2A_PREFETCH_AHEAD(bytes, n) __builtin_prefetch((bytes) + (n), 1)
#endif

#ifdef SA2A_INLINE

SA2A_INLINE sa2a_status_t sa2a_writer_reserve(sa2a_writer_t *writer, const void *meta,
                                              size_t meta_len, size_t max_len, void **data_p)
{
    sa2a_writer_cursor_t *cursor = SA2A_REINTERPRET(sa2a_writer_cursor_t *, writer);
    unsigned char *next;
    uintptr_t at, before; /* the addresses of the chunk, and of the byte before its payload */
    if (__builtin_expect(!writer || !data_p || (!meta && meta_len > 0), 0))
        return sa2a_writer_reserve_slowly(writer, meta, meta_len, max_len, data_p);
    next = cursor->next;
    at = SA2A_REINTERPRET(uintptr_t, next);

    if (__builtin_expect(at < SA2A_REINTERPRET(uintptr_t, cursor->run_end) &&
                             max_len == cursor->run_len && meta_len == cursor->run_meta_len,
                         1)) {
        cursor->run_reserved = 1;
        *data_p = next + (meta_len + 7) / 8 * 8;
    } else {
        before = (at + sizeof(uint64_t) + meta_len - 1) | cursor->alignment_mask;
        if (__builtin_expect(meta_len > SA2A_MAX_META_LEN || max_len > INT32_MAX ||
                                 before + max_len >= SA2A_REINTERPRET(uintptr_t, cursor->end),
                             0))
            return sa2a_writer_reserve_slowly(writer, meta, meta_len, max_len, data_p);
        cursor->bound = max_len + 1;
        cursor->header = meta_len << SA2A_MAX_CHUNK_BITS;
        *data_p = cursor->payload = next + (before + 1 - at);
        next += sizeof(uint64_t);
    }
    SA2A_PREFETCH_AHEAD(next, 2048);
    SA2A_PREFETCH_AHEAD(next, 2112);

    /* The second test costs nothing, and spares a caller with a shorter object a false warning. */
    if (meta_len == sizeof(uint64_t) && __builtin_object_size(meta, 0) >= sizeof(uint64_t))
        __builtin_memcpy(next, meta, sizeof(uint64_t));
    else if (meta_len > 0)
        __builtin_memcpy(next, meta, meta_len);
    return SA2A_OK;
}

SA2A_INLINE sa2a_status_t sa2a_writer_commit(sa2a_writer_t *writer, size_t len)
{
    sa2a_writer_cursor_t *cursor = SA2A_REINTERPRET(sa2a_writer_cursor_t *, writer);
    unsigned char *next, *after;
    uint64_t header;
    if (__builtin_expect(writer && cursor->run_reserved && len == cursor->run_len, 1)) {
        cursor->next += cursor->run_step;
        cursor->run_reserved = 0;
        return SA2A_OK;
    }
    if (__builtin_expect(!writer || len >= cursor->bound, 0))
        return sa2a_writer_commit_slowly(writer, len);

    /* The library sends a frame that has no room for another such chunk. */
    next = cursor->next;
    after = cursor->payload + (len + 7) / 8 * 8;
    if (__builtin_expect(2 * SA2A_REINTERPRET(uintptr_t, after) >
                             SA2A_REINTERPRET(uintptr_t, next) +
                                 SA2A_REINTERPRET(uintptr_t, cursor->end),
                         0))
        return sa2a_writer_commit_slowly(writer, len);
    header = cursor->header | len;
    cursor->next = after;
    cursor->n_chunks++;
    cursor->bound = 0;
    __builtin_memcpy(next, &header, sizeof(header));
    return SA2A_OK;
}

#endif

#ifdef __cplusplus
}
#endif

#endif
