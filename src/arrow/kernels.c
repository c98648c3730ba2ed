/* Each loop is written once, for any width. The compiler makes a copy of it for each common width
 * and each set of instructions, and vectorises what it can. Only the masked copy is by hand. */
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

LOOP uint64_t measure_of(sa2a_strings_t *strings, size_t width, const uint32_t *rows, size_t n)
{
    uint64_t total = 0, bits = 0;
    for (size_t i = 0; i < n; i++) {
        uint64_t len = (uint64_t)sa2a_load(strings->offsets, width, (int64_t)rows[i] + 1) -
                       (uint64_t)sa2a_load(strings->offsets, width, rows[i]);
        total += len;
        bits |= len;
    }
    strings->length_bits |= bits;
    return total;
}

LOOP uint64_t measure(sa2a_strings_t *strings, const uint32_t *rows, size_t n)
{
    return strings->width == 8 ? measure_of(strings, 8, rows, n) : measure_of(strings, 4, rows, n);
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

LOOP void strings_of(const sa2a_strings_t *strings, size_t width, size_t step, copy_fn copy,
                     const uint32_t *rows, size_t n)
{
    const sa2a_strings_t s = *strings;
    int64_t at = sa2a_load(s.to_offsets, width, 0);
    for (size_t i = 0; i < n; i++) {
        int64_t start = sa2a_load(s.offsets, width, rows[i]);
        int64_t len = sa2a_load(s.offsets, width, (int64_t)rows[i] + 1) - start;
        bool room = start <= s.data_len - (int64_t)step && at <= s.to_len - (int64_t)step;
        copy(s.to_data + at, s.data + start, (size_t)len, step, room);
        at += len;
        sa2a_store(s.to_offsets, width, i + 1, at);
    }
}

LOOP void strings_by_step(const sa2a_strings_t *strings, size_t width, copy_fn copy,
                          const uint32_t *rows, size_t n)
{
    if (strings->length_bits <= 16)
        strings_of(strings, width, 16, copy, rows, n);
    else if (strings->length_bits <= 32)
        strings_of(strings, width, 32, copy, rows, n);
    else
        strings_of(strings, width, 64, copy, rows, n);
}

LOOP bool ascending_of(const void *offsets, size_t width, size_t n)
{
    uint64_t descents = 0;
    for (int64_t i = 0; i < (int64_t)n; i++)
        descents += sa2a_load(offsets, width, i + 1) < sa2a_load(offsets, width, i);
    return descents == 0;
}

#define DEFINE_KERNELS(set, copy)                                                                 \
    TARGET_##set static void set##_residues(const void *values, size_t width, size_t n,           \
                                            uint64_t *words)                                      \
    {                                                                                             \
        residues(values, width, n, words);                                                        \
    }                                                                                             \
    TARGET_##set static void set##_mix(const uint64_t *words, size_t n, uint64_t *hashes)         \
    {                                                                                             \
        mix(words, n, hashes);                                                                    \
    }                                                                                             \
    TARGET_##set static void set##_gather(const void *values, size_t width, const uint32_t *rows, \
                                          size_t n, void *to)                                     \
    {                                                                                             \
        gather(values, width, rows, n, to);                                                       \
    }                                                                                             \
    TARGET_##set static uint64_t set##_measure(sa2a_strings_t *strings, const uint32_t *rows,     \
                                               size_t n)                                          \
    {                                                                                             \
        return measure(strings, rows, n);                                                         \
    }                                                                                             \
    TARGET_##set static void set##_strings(const sa2a_strings_t *from, const uint32_t *rows,      \
                                           size_t n)                                              \
    {                                                                                             \
        if (from->width == 8)                                                                     \
            strings_by_step(from, 8, copy, rows, n);                                              \
        else                                                                                      \
            strings_by_step(from, 4, copy, rows, n);                                              \
    }                                                                                             \
    TARGET_##set static bool set##_ascending(const void *offsets, size_t width, size_t n)         \
    {                                                                                             \
        return width == 8 ? ascending_of(offsets, 8, n) : ascending_of(offsets, 4, n);            \
    }                                                                                             \
    static const sa2a_kernels_t set = {                                                           \
        #set,          set##_residues, set##_mix,      set##_gather,                              \
        set##_measure, set##_strings,  set##_ascending}

#define TARGET_baseline
DEFINE_KERNELS(baseline, copy_wide);

#ifdef __x86_64__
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

DEFINE_KERNELS(avx2, copy_wide);
DEFINE_KERNELS(avx512, copy_masked);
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
