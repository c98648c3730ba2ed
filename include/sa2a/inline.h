/* The calls that a program makes for each small chunk, for the compiler to inline: sa2a_insert()
 * and a writer's two. sa2a.h declares them and includes this. Programs use nothing that is only
 * here.
 *
 * The library exports these calls as well. Define SA2A_NO_INLINE to use those. */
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

/* An exchange starts with SA2A_INSERT_CURSORS pointers to these, by the low bits of a destination.
 * That layout never changes either, and a version can keep them NULL. A cursor lets the thread that
 * owns it add chunks of the same lengths to an open frame. */
typedef struct sa2a_insert_cursor {
    uintptr_t owner; /* these two are set once */
    int dst;
    bool owner_inside;
    unsigned char mode; /* the rest is the owner's only while this is SA2A_INSERT_BIASED */
    size_t meta_len, len, step;
    unsigned char *next, *end; /* a chunk fits if it starts before `end` */
} sa2a_insert_cursor_t;

#define SA2A_INSERT_CURSORS 8
#define SA2A_INSERT_BIASED 1

SA2A_API sa2a_status_t sa2a_insert_slowly(sa2a_exchange_t *ex, int dst, const void *meta,
                                          size_t meta_len, const void *data, size_t len);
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

/* Clang's analyser would take this test to mean that any pointer may be NULL. */
#ifdef __clang__
#define SA2A_IS_CONSTANT_NULL(pointer) 0
#else
#define SA2A_IS_CONSTANT_NULL(pointer) (__builtin_constant_p(!(pointer)) && !(pointer))
#endif

/* Copies a chunk's metadata to its place, and fetches the lines that later chunks will fill. The
 * tests of `meta` cost nothing, and spare a caller with NULL or a short object a false warning. */
#define SA2A_START_CHUNK(place, meta, meta_len)                     \
    do {                                                            \
        SA2A_PREFETCH_AHEAD(place, 2048);                           \
        SA2A_PREFETCH_AHEAD(place, 2112);                           \
        if (SA2A_IS_CONSTANT_NULL(meta))                            \
            break;                                                  \
        if ((meta_len) == 8 && __builtin_object_size(meta, 0) >= 8) \
            __builtin_memcpy(place, meta, 8);                       \
        else if ((meta_len) > 0)                                    \
            __builtin_memcpy(place, meta, meta_len);                \
    } while (0)

/* Sets `id` to a number that no other live thread has, or to 0 on other processors. It is volatile,
 * because a coroutine can change threads. */
#if defined(__x86_64__)
#define SA2A_GET_THREAD(id) __asm__ __volatile__("mov {%%fs:0, %0|%0, QWORD PTR fs:[0]}" : "=r"(id))
#elif defined(__aarch64__)
#define SA2A_GET_THREAD(id) __asm__ __volatile__("mrs %0, tpidr_el0" : "=r"(id))
#else
#define SA2A_GET_THREAD(id) ((id) = 0)
#endif

/* Copies 8 bytes or more, and uses the size_t `i`. A short payload has often just been written.
 * memcpy() would read it in wider loads than the stores that wrote it, and those wait until every
 * earlier store has reached the cache. The asm keeps the loop from becoming a memcpy() again. */
#define SA2A_COPY_SHORT(to, from, len, i)                          \
    do {                                                           \
        if ((len) < 16) {                                          \
            __builtin_memcpy(to, from, 8);                         \
            __builtin_memcpy((to) + (len)-8, (from) + (len)-8, 8); \
            break;                                                 \
        }                                                          \
        for ((i) = 0; (i) < (len)-16; (i) += 16) {                 \
            __builtin_memcpy((to) + (i), (from) + (i), 16);        \
            __asm__("" : "+r"(i));                                 \
        }                                                          \
        __builtin_memcpy((to) + (len)-16, (from) + (len)-16, 16);  \
    } while (0)

#ifdef SA2A_INLINE

SA2A_INLINE sa2a_status_t sa2a_insert(sa2a_exchange_t *ex, int dst, const void *meta,
                                      size_t meta_len, const void *data, size_t len)
{
    sa2a_insert_cursor_t **cursors = SA2A_REINTERPRET(sa2a_insert_cursor_t **, ex), *cursor;
    const unsigned char *from = SA2A_CAST(const unsigned char *, data);
    unsigned char *next;
    uintptr_t thread;
    size_t i;
    if (__builtin_expect(!ex || !data || (!meta && meta_len > 0) || meta_len > SA2A_MAX_META_LEN,
                         0))
        return sa2a_insert_slowly(ex, dst, meta, meta_len, data, len);
    cursor = __atomic_load_n(&cursors[dst & (SA2A_INSERT_CURSORS - 1)], __ATOMIC_ACQUIRE);
    SA2A_GET_THREAD(thread);
    if (__builtin_expect(!cursor || cursor->dst != dst || cursor->owner != thread, 0))
        return sa2a_insert_slowly(ex, dst, meta, meta_len, data, len);

    /* Another thread changes the mode, has every thread run a barrier, and then reads the flag. So
     * either it sees this store and waits, or the load below sees the new mode. */
    __atomic_store_n(&cursor->owner_inside, true, __ATOMIC_RELAXED);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    if (__builtin_expect(__atomic_load_n(&cursor->mode, __ATOMIC_RELAXED) != SA2A_INSERT_BIASED ||
                             len != cursor->len || meta_len != cursor->meta_len ||
                             SA2A_REINTERPRET(uintptr_t, cursor->next) >=
                                 SA2A_REINTERPRET(uintptr_t, cursor->end),
                         0)) {
        __atomic_store_n(&cursor->owner_inside, false, __ATOMIC_RELEASE);
        return sa2a_insert_slowly(ex, dst, meta, meta_len, data, len);
    }
    next = cursor->next;
    cursor->next = next + cursor->step;
    SA2A_START_CHUNK(next, meta, meta_len);
    next += (meta_len + 7) / 8 * 8;

    /* The asm spares a caller with a shorter object a false warning. */
    if (__builtin_constant_p(len) ? len <= 16 : len < 8) {
        __builtin_memcpy(next, data, len);
    } else {
        __asm__("" : "+r"(from));
        SA2A_COPY_SHORT(next, from, len, i);
    }
    __atomic_store_n(&cursor->owner_inside, false, __ATOMIC_RELEASE);
    return SA2A_OK;
}

SA2A_INLINE sa2a_status_t sa2a_writer_reserve(sa2a_writer_t *writer, const void *meta,
                                              size_t meta_len, size_t max_len, void **data_p)
{
    sa2a_writer_cursor_t *cursor = SA2A_REINTERPRET(sa2a_writer_cursor_t *, writer);
    unsigned char *next;
    uintptr_t at, before; /* the addresses of the chunk, and of the byte before its payload */
    if (__builtin_expect(
            !writer || !data_p || (!meta && meta_len > 0) || meta_len > SA2A_MAX_META_LEN, 0))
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
        if (__builtin_expect(max_len > INT32_MAX ||
                                 before + max_len >= SA2A_REINTERPRET(uintptr_t, cursor->end),
                             0))
            return sa2a_writer_reserve_slowly(writer, meta, meta_len, max_len, data_p);
        cursor->bound = max_len + 1;
        cursor->header = meta_len << SA2A_MAX_CHUNK_BITS;
        *data_p = cursor->payload = next + (before + 1 - at);
        next += sizeof(uint64_t);
    }
    SA2A_START_CHUNK(next, meta, meta_len);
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
