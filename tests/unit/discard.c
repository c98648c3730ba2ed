/* The set of discarded op ids, which is kept as ranges. */
#include "api/handles.h"
#include "support/pattern.h"

#include <criterion/criterion.h>

enum { N_IDS = 200 };

/* Discards random ranges of the N_IDS op ids from `base`, and compares with a plain array. */
static void compare_with_model(uint64_t base)
{
    sa2a_comm_t *comm;
    bool model[N_IDS] = {0};
    cr_assert_eq(sa2a_comm_create_loopback(NULL, 1, &comm), SA2A_OK);
    for (int step = 0; step < 300; step++) {
        uint64_t random = pattern_mix(base, (uint64_t)step);
        uint64_t first = random % N_IDS;
        uint64_t last = sa2a_min(first + random / N_IDS % 4, N_IDS - 1);
        cr_assert_eq(sa2a_comm_discard(comm, base + first, base + last), SA2A_OK);
        memset(&model[first], true, last - first + 1);

        size_t n_wrong = 0, n_runs = 0;
        for (size_t i = 0; i < N_IDS; i++) {
            n_wrong += sa2a_match_is_discarded(&comm->coll.match, base + i) != model[i];
            n_runs += model[i] && (i == 0 || !model[i - 1]);
        }
        cr_assert_eq(n_wrong, 0, "step %d", step);
        cr_assert_eq(comm->coll.match.n_discarded, n_runs, "step %d", step);
    }
    cr_assert_eq(sa2a_comm_close(comm, 0), SA2A_OK);
}

Test(discard, ranges_merge_at_the_lowest_op_ids)
{
    compare_with_model(0);
}

Test(discard, ranges_merge_at_the_highest_op_ids)
{
    compare_with_model(UINT64_MAX - N_IDS + 1);
}
