#include "limits/bound.h"

#include "support/counters.h"
#include "support/resident.h"

bound_t bound_start(rank_t *self, size_t budget)
{
    bound_t bound = {.self = self, .budget = budget, .resident_before = resident_bytes()};
    rank_barrier(self);
    return bound;
}

void bound_check_counters(const bound_t *bound, size_t extra)
{
    sa2a_comm_counters_t peaks = counters_of(bound->self->comm);
    CHECK_LE(peaks.used_bytes_peak, bound->budget + extra);
    CHECK_LE(peaks.lent_bytes_peak, bound->budget / 2 + extra);
    CHECK_LE(peaks.held_bytes_peak, bound->budget / 4 + extra);
}

void bound_check_resident(const bound_t *bound, size_t extra)
{
    size_t n_sharing = bound->self->is_process ? 1 : (size_t)bound->self->n_ranks;
    size_t growth = resident_bytes_peak() - bound->resident_before;
    if (RESIDENT_IS_MEANINGFUL)
        CHECK_LE(growth, n_sharing * (bound->budget + extra) + BOUND_OVERHEAD);
}
