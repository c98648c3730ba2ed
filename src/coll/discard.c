/* Op ids that will never be opened. Adjacent ranges merge, so discarding the ids of one query
 * after another takes constant memory. */
#include "coll/census.h"
#include "coll/source.h"
#include "util/error.h"

#include <inttypes.h>
#include <stdlib.h>

/* The index of the first range that ends at or after `op_id`. */
static size_t first_reaching(const sa2a_coll_t *coll, uint64_t op_id)
{
    size_t low = 0;
    for (size_t high = coll->n_discarded; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (coll->discarded[middle].last < op_id)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool sa2a_coll_is_discarded(const sa2a_coll_t *coll, uint64_t op_id)
{
    size_t i = first_reaching(coll, op_id);
    return i < coll->n_discarded && coll->discarded[i].first <= op_id;
}

SA2A_COLD void sa2a_coll_describe_discard(const sa2a_coll_t *coll, uint64_t op_id,
                                          sa2a_error_t *cause)
{
    sa2a_error_set(cause, SA2A_ERR_CANCELLED, coll->net->rank,
                   "rank %d has discarded op id %" PRIu64, coll->net->rank, op_id);
}

sa2a_status_t sa2a_coll_discard(sa2a_coll_t *coll, uint64_t first, uint64_t last)
{
    sa2a_op_range_t *ranges = realloc(coll->discarded, (coll->n_discarded + 1) * sizeof(*ranges));
    if (ranges == NULL)
        return SA2A_FAIL_NO_MEMORY("the discarded op ids");
    coll->discarded = ranges;

    size_t from = first_reaching(coll, sa2a_excess(first, 1));
    size_t to = from;
    for (; to < coll->n_discarded && sa2a_excess(ranges[to].first, 1) <= last; to++) {
        first = sa2a_min(first, ranges[to].first);
        last = sa2a_max(last, ranges[to].last);
    }
    memmove(&ranges[from + 1], &ranges[to], (coll->n_discarded - to) * sizeof(*ranges));
    ranges[from] = (sa2a_op_range_t){first, last};
    coll->n_discarded = from + 1 + (coll->n_discarded - to);

    sa2a_censuses_give_up_spent(coll);
    sa2a_sources_apply_discards(coll);
    return SA2A_OK;
}
