/* Each loop is written once, for any width. The compiler makes a copy of it for each common width
 * and each set of instructions, and vectorises what it can. The masked copy and the streaming
 * stores are by hand. Gather instructions were no faster than plain loads. */
#include "arrow/kernels.h"

#define LOOP static SA2A_ALWAYS_INLINE

LOOP void residues_of(const void *restrict values, size_t width, size_t n, uint64_t *restrict words)
{
    for (size_t i = 0; i < n; i++)
        words[i] = sa2a_residue(sa2a_load(values, width, (int64_t)i));
}

LOOP void residues(const void *values, size_t width, size_t n, uint64_t *words)
{
    if (width == 8)
        residues_of(values, 8, n, words);
    else if (width == 4)
        residues_of(values, 4, n, words);
    else
        residues_of(values, width, n, words);
}

LOOP void mix(const uint64_t *restrict words, size_t n, uint64_t *restrict hashes)
{
    for (size_t i = 0; i < n; i++)
        hashes[i] = sa2a_mix(hashes[i], words[i]);
}

LOOP void gather_of(const uint8_t *restrict values, size_t width, const uint32_t *restrict rows,
                    size_t n, uint8_t *restrict to)
{
#pragma GCC unroll 4
    for (size_t i = 0; i < n; i++)
        memcpy(to + i * width, values + rows[i] * width, width);
}

LOOP void gather(const void *values, size_t width, const uint32_t *rows, size_t n, void *to)
{
    if (width == 8)
        gather_of(values, 8, rows, n, to);
    else if (width == 4)
        gather_of(values, 4, rows, n, to);
    else if (width == 16)
        gather_of(values, 16, rows, n, to);
    else if (width == 2)
        gather_of(values, 2, rows, n, to);
    else if (width == 1)
        gather_of(values, 1, rows, n, to);
    else
        gather_of(values, width, rows, n, to);
}

/* Copies `len` bytes. It may copy as many as `step`, of which both buffers have `room`. */
typedef void (*copy_fn)(uint8_t *to, const uint8_t *from, size_t len, size_t step, bool room);

/* A copy of a fixed size has no branch on the length, which the processor could not predict. What
 * it writes past the string, the next string overwrites. */
LOOP void copy_wide(uint8_t *to, const uint8_t *from, size_t len, size_t step, bool room)
{
    if (__builtin_expect(len <= step && room, 1))
        memcpy(to, from, step);
    else
        memcpy(to, from, len);
}

LOOP int64_t strings_of(const sa2a_strings_t *strings, size_t width, size_t to_width, size_t step,
                        copy_fn copy, const uint32_t *rows, size_t n,
                        const sa2a_string_sink_t *sink)
{
    const sa2a_strings_t from = *strings;
    const sa2a_string_sink_t to = *sink;
    int64_t at = 0, last_start = from.data_len - (int64_t)step;
    size_t i = 0;
    /* Usually every string fits in a step and the sink has room, which leaves one check. */
    if (from.length_bits <= step && to.room >= (int64_t)(n * step)) {
#pragma GCC unroll 4
        for (; i < n; i++) {
            int64_t start = sa2a_load(from.offsets, width, rows[i]);
            int64_t len = sa2a_load(from.offsets, width, (int64_t)rows[i] + 1) - start;
            if (start > last_start)
                break;
            if ((size_t)len > step)
                __builtin_unreachable();
            copy(to.data + at, from.data + start, (size_t)len, step, true);
            at += len;
            sa2a_store(to.ends, to_width, i, to.offset + at);
        }
    }
    for (; i < n; i++) {
        int64_t start = sa2a_load(from.offsets, width, rows[i]);
        int64_t len = sa2a_load(from.offsets, width, (int64_t)rows[i] + 1) - start;
        bool room = start <= last_start && at <= to.room - (int64_t)step;
        copy(to.data + at, from.data + start, (size_t)len, step, room);
        at += len;
        sa2a_store(to.ends, to_width, i, to.offset + at);
    }
    return at;
}

LOOP int64_t strings_by_step(const sa2a_strings_t *strings, size_t width, size_t to_width,
                             copy_fn copy, const uint32_t *rows, size_t n,
                             const sa2a_string_sink_t *sink)
{
    if (strings->length_bits <= 16)
        return strings_of(strings, width, to_width, 16, copy, rows, n, sink);
    if (strings->length_bits <= 32)
        return strings_of(strings, width, to_width, 32, copy, rows, n, sink);
    return strings_of(strings, width, to_width, 64, copy, rows, n, sink);
}

LOOP int64_t gather_strings(const sa2a_strings_t *strings, copy_fn copy, const uint32_t *rows,
                            size_t n, const sa2a_string_sink_t *sink)
{
    if (strings->width == 8)
        return strings_by_step(strings, 8, 8, copy, rows, n, sink);
    if (sink->width == 8)
        return strings_by_step(strings, 4, 8, copy, rows, n, sink);
    return strings_by_step(strings, 4, 4, copy, rows, n, sink);
}

/* Appends the string of `row`, by copying exactly `step` bytes unless that is 0. */
LOOP void deal_string(const sa2a_strings_t *from, size_t width, size_t step, size_t row,
                      size_t group, sa2a_string_groups_t *to)
{
    int64_t start = sa2a_load(from->offsets, width, (int64_t)row);
    size_t len = (size_t)(sa2a_load(from->offsets, width, (int64_t)row + 1) - start);
    uint32_t at = to->ends[group], *offset = to->offsets + ++to->slots[group];
    __builtin_prefetch((uint8_t *)offset + SA2A_CACHE_LINE_BYTES, 1);
    __builtin_prefetch(to->data + at + 3 * SA2A_CACHE_LINE_BYTES, 1);
    memcpy(to->data + at, from->data + start, step > 0 ? step : len);
    *offset = to->ends[group] = at + (uint32_t)len;
}

LOOP void deal_strings_of(const sa2a_strings_t *strings, size_t width, size_t step,
                          const uint8_t *groups, size_t n, sa2a_string_groups_t *ends)
{
    enum { STRETCH = 8 };
    const sa2a_strings_t from = *strings;
    sa2a_string_groups_t to = *ends;
    size_t row = 0;
    for (; row + STRETCH <= n; row += STRETCH) {
        int64_t end = sa2a_load(from.offsets, width, (int64_t)(row + STRETCH));
        if (end > from.data_len - (int64_t)step)
            break;
        __builtin_prefetch((const char *)from.offsets + row * width + SA2A_PREFETCH_BYTES, 0, 2);
        for (size_t at = 0; at < STRETCH * step; at += SA2A_CACHE_LINE_BYTES)
            __builtin_prefetch(from.data + end + at + SA2A_PREFETCH_BYTES, 0, 2);
#pragma GCC unroll 8
        for (size_t i = 0; i < STRETCH; i++)
            deal_string(&from, width, step, row + i, groups[row + i], &to);
    }
    for (; row < n; row++)
        deal_string(&from, width, 0, row, groups[row], &to);
}

LOOP void deal_strings(const sa2a_strings_t *strings, size_t width, const uint8_t *groups, size_t n,
                       sa2a_string_groups_t *to)
{
    if (strings->length_bits <= 16)
        deal_strings_of(strings, width, 16, groups, n, to);
    else if (strings->length_bits <= 32)
        deal_strings_of(strings, width, 32, groups, n, to);
    else if (strings->length_bits <= 64)
        deal_strings_of(strings, width, 64, groups, n, to);
    else
        deal_strings_of(strings, width, 0, groups, n, to);
}

LOOP void count_of(uint64_t first, uint64_t len, size_t width, size_t n, void *to)
{
    for (size_t i = 0; i < n; i++, first += len)
        sa2a_store(to, width, i, (int64_t)first);
}

/* Prefetches for a loop that has come to element `first`. Returns where its next stretch ends. */
LOOP size_t begin_stretch(const void *values, size_t width, size_t first, size_t n)
{
    enum { STRETCH = 128 };
    size_t end = n - first < STRETCH ? n : first + STRETCH;
    for (size_t at = first * width + SA2A_PREFETCH_BYTES;
         at < end * width + SA2A_PREFETCH_BYTES && at < n * width; at += SA2A_CACHE_LINE_BYTES)
        __builtin_prefetch((const char *)values + at, 0, 2);
    return end;
}

LOOP bool evenly_spaced_of(const void *offsets, size_t width, size_t n, uint64_t len)
{
    uint64_t differences = 0;
    for (size_t i = 0; i < n && differences == 0;) {
        for (size_t end = begin_stretch(offsets, width, i, n); i < end; i++)
            differences |= (uint64_t)sa2a_load(offsets, width, (int64_t)i + 1) -
                           (uint64_t)sa2a_load(offsets, width, (int64_t)i) - len;
    }
    return differences == 0;
}

LOOP bool ascending_of(const void *offsets, size_t width, size_t n)
{
    uint64_t descents = 0;
    for (size_t i = 0; i < n;) {
        for (size_t end = begin_stretch(offsets, width, i, n); i < end; i++)
            descents +=
                sa2a_load(offsets, width, (int64_t)i + 1) < sa2a_load(offsets, width, (int64_t)i);
    }
    return descents == 0;
}

#define DEFINE_KERNELS(set, copy, stream)                                                          \
    TARGET_##set static void set##_residues(const void *values, size_t width, size_t n,            \
                                            uint64_t *words)                                       \
    {                                                                                              \
        residues(values, width, n, words);                                                         \
    }                                                                                              \
    TARGET_##set static void set##_mix(const uint64_t *words, size_t n, uint64_t *hashes)          \
    {                                                                                              \
        mix(words, n, hashes);                                                                     \
    }                                                                                              \
    TARGET_##set static void set##_gather(const void *values, size_t width, const uint32_t *rows,  \
                                          size_t n, void *to)                                      \
    {                                                                                              \
        gather(values, width, rows, n, to);                                                        \
    }                                                                                              \
    TARGET_##set static int64_t set##_strings(const sa2a_strings_t *from, const uint32_t *rows,    \
                                              size_t n, const sa2a_string_sink_t *sink)            \
    {                                                                                              \
        return gather_strings(from, copy, rows, n, sink);                                          \
    }                                                                                              \
    TARGET_##set static void set##_deal_strings(const sa2a_strings_t *from, const uint8_t *groups, \
                                                size_t n, sa2a_string_groups_t *to)                \
    {                                                                                              \
        from->width == 8 ? deal_strings(from, 8, groups, n, to)                                    \
                         : deal_strings(from, 4, groups, n, to);                                   \
    }                                                                                              \
    TARGET_##set static void set##_count(uint64_t first, uint64_t len, size_t width, size_t n,     \
                                         void *to)                                                 \
    {                                                                                              \
        width == 8 ? count_of(first, len, 8, n, to) : count_of(first, len, 4, n, to);              \
    }                                                                                              \
    TARGET_##set static bool set##_evenly_spaced(const void *offsets, size_t width, size_t n,      \
                                                 uint64_t len)                                     \
    {                                                                                              \
        return width == 8 ? evenly_spaced_of(offsets, 8, n, len)                                   \
                          : evenly_spaced_of(offsets, 4, n, len);                                  \
    }                                                                                              \
    TARGET_##set static bool set##_ascending(const void *offsets, size_t width, size_t n)          \
    {                                                                                              \
        return width == 8 ? ascending_of(offsets, 8, n) : ascending_of(offsets, 4, n);             \
    }                                                                                              \
    static const sa2a_kernels_t set = {#set,           set##_residues, set##_mix,                  \
                                       set##_gather,   set##_strings,  set##_deal_strings,         \
                                       stream,         set##_count,    set##_evenly_spaced,        \
                                       set##_ascending}

#define TARGET_baseline

#ifndef __x86_64__
static void copy_lines(uint8_t *to, const uint8_t *from, size_t n_lines)
{
    memcpy(to, from, n_lines * SA2A_CACHE_LINE_BYTES);
}

size_t sa2a_stream_gather(const void *values, size_t width, const uint32_t *rows, size_t n,
                          uint8_t *to)
{
    (void)values, (void)width, (void)rows, (void)n, (void)to;
    return 0;
}

void sa2a_stream_fence(void)
{
}

DEFINE_KERNELS(baseline, copy_wide, copy_lines);
#else
#include <immintrin.h>

#define TARGET_avx2 __attribute__((target("avx2,bmi2")))
#define TARGET_avx512 __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,bmi2")))

/* A masked load or store touches only the string's own bytes, so it needs no room. */
TARGET_avx512 LOOP void copy_masked(uint8_t *to, const uint8_t *from, size_t len, size_t step,
                                    bool room)
{
    (void)room;
    __mmask64 mask = _bzhi_u64(UINT64_MAX, (unsigned)len);
    if (__builtin_expect(len > step, 0))
        memcpy(to, from, len);
    else if (step == 16)
        _mm_mask_storeu_epi8(to, (__mmask16)mask, _mm_maskz_loadu_epi8((__mmask16)mask, from));
    else if (step == 32)
        _mm256_mask_storeu_epi8(to, (__mmask32)mask,
                                _mm256_maskz_loadu_epi8((__mmask32)mask, from));
    else
        _mm512_mask_storeu_epi8(to, mask, _mm512_maskz_loadu_epi8(mask, from));
}

static void stream_sse2(uint8_t *to, const uint8_t *from, size_t n_lines)
{
#pragma GCC unroll 4
    for (size_t at = 0; at < n_lines * SA2A_CACHE_LINE_BYTES; at += sizeof(__m128i))
        _mm_stream_si128((void *)(to + at), _mm_load_si128((const void *)(from + at)));
}

TARGET_avx512 static void stream_avx512(uint8_t *to, const uint8_t *from, size_t n_lines)
{
    for (size_t at = 0; at < n_lines * SA2A_CACHE_LINE_BYTES; at += sizeof(__m512i))
        _mm512_stream_si512((void *)(to + at), _mm512_load_si512(from + at));
}

LOOP __m128i gather_vector(const void *values, size_t width, const uint32_t *rows)
{
    if (width == 8)
        return _mm_set_epi64x(sa2a_load(values, 8, rows[1]), sa2a_load(values, 8, rows[0]));
    return _mm_set_epi32((int)sa2a_load(values, 4, rows[3]), (int)sa2a_load(values, 4, rows[2]),
                         (int)sa2a_load(values, 4, rows[1]), (int)sa2a_load(values, 4, rows[0]));
}

/* A line's loads come before its stores, so that those reach memory together. */
LOOP size_t stream_gather_of(const void *values, size_t width, const uint32_t *rows, size_t n,
                             uint8_t *to)
{
    enum { N_VECTORS = SA2A_CACHE_LINE_BYTES / sizeof(__m128i) };
    size_t per_vector = sizeof(__m128i) / width, i = 0;
    for (; i + N_VECTORS * per_vector <= n; i += N_VECTORS * per_vector) {
        __m128i line[N_VECTORS];
        for (size_t k = 0; k < N_VECTORS; k++)
            line[k] = gather_vector(values, width, rows + i + k * per_vector);
        for (size_t k = 0; k < N_VECTORS; k++)
            _mm_stream_si128((void *)(to + i * width + k * sizeof(__m128i)), line[k]);
    }
    return i;
}

size_t sa2a_stream_gather(const void *values, size_t width, const uint32_t *rows, size_t n,
                          uint8_t *to)
{
    return width == 8   ? stream_gather_of(values, 8, rows, n, to)
           : width == 4 ? stream_gather_of(values, 4, rows, n, to)
                        : 0;
}

void sa2a_stream_fence(void)
{
    _mm_sfence();
}

DEFINE_KERNELS(baseline, copy_wide, stream_sse2);
DEFINE_KERNELS(avx2, copy_wide, stream_sse2);
DEFINE_KERNELS(avx512, copy_masked, stream_avx512);
#endif

const sa2a_kernels_t *sa2a_kernels(size_t index)
{
#ifdef __x86_64__
    bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2");
    bool has_avx512 = __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512vl");
    if (has_avx2 && has_avx512 && index-- == 0)
        return &avx512;
    if (has_avx2 && index-- == 0)
        return &avx2;
#endif
    return index == 0 ? &baseline : NULL;
}
