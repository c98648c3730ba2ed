#include "team/reduce.h"

#include "util/error.h"

#include <math.h>

/* Defines a function that sets each value `a` of one array from itself and `b` of the other. */
#define COMBINE(name, type, expression)                                            \
    static void name(void *restrict into, const void *restrict from, size_t count) \
    {                                                                              \
        for (size_t i = 0; i < count; i++) {                                       \
            const type a = ((const type *)into)[i], b = ((const type *)from)[i];   \
            ((type *)into)[i] = (expression);                                      \
        }                                                                          \
    }

/* Signed integers share these, which makes their sums wrap around too. */
#define BITS(name, type)               \
    COMBINE(sum_##name, type, a + b)   \
    COMBINE(and_##name, type, (a & b)) \
    COMBINE(or_##name, type, a | b)

#define ORDER(name, type, b_wins)                        \
    COMBINE(min_##name, type, b < a || (b_wins) ? b : a) \
    COMBINE(max_##name, type, b > a || (b_wins) ? b : a)

/* clang-format off */
BITS(u32, uint32_t)
BITS(u64, uint64_t)
COMBINE(sum_f32, float, a + b)
COMBINE(sum_f64, double, a + b)
ORDER(i32, int32_t, false)
ORDER(u32, uint32_t, false)
ORDER(i64, int64_t, false)
ORDER(u64, uint64_t, false)
ORDER(f32, float, isnan(b))
ORDER(f64, double, isnan(b))

static const struct {
    size_t size;
    void (*combine[SA2A_REDUCE_OR])(void *, const void *, size_t); /* from SA2A_REDUCE_SUM on */
} types[] = {
    [SA2A_TYPE_INT32]  = {4, {sum_u32, min_i32, max_i32, and_u32, or_u32}},
    [SA2A_TYPE_UINT32] = {4, {sum_u32, min_u32, max_u32, and_u32, or_u32}},
    [SA2A_TYPE_INT64]  = {8, {sum_u64, min_i64, max_i64, and_u64, or_u64}},
    [SA2A_TYPE_UINT64] = {8, {sum_u64, min_u64, max_u64, and_u64, or_u64}},
    [SA2A_TYPE_FLOAT]  = {4, {sum_f32, min_f32, max_f32}},
    [SA2A_TYPE_DOUBLE] = {8, {sum_f64, min_f64, max_f64}},
};
/* clang-format on */

sa2a_status_t sa2a_reducer_find(sa2a_datatype_t type, sa2a_reduction_t reduction,
                                sa2a_reducer_t *reducer_p)
{
    if (type < SA2A_TYPE_INT32 || type >= SA2A_COUNT_OF(types) || reduction < SA2A_REDUCE_SUM ||
        reduction > SA2A_REDUCE_OR)
        return SA2A_FAIL(SA2A_ERR_UNSUPPORTED, "sa2a %s does not know type %d or reduction %d",
                         sa2a_version(), (int)type, (int)reduction);
    *reducer_p =
        (sa2a_reducer_t){types[type].size, types[type].combine[reduction - SA2A_REDUCE_SUM]};
    if (reducer_p->combine == NULL)
        return SA2A_FAIL(SA2A_ERR_INVALID, "a bitwise reduction needs an integer type");
    return SA2A_OK;
}
