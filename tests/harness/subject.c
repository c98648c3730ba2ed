/* Tests that end in each of the ways that verdicts.sh looks at. */
#include "support/world.h"

Test(subject, lacks_a_gpu)
{
    skip_test(SKIP_NO_GPU, "on purpose");
}

WORLD_TEST(subject, a_rank_lacks_a_gpu, .n_ranks = 2)
{
    if (self->rank == 1)
        skip_test(SKIP_NO_GPU, "on purpose");
}

Test(subject, does_not_apply)
{
    skip_test(SKIP_INAPPLICABLE, "on purpose");
}

WORLD_TEST(subject, joins, .n_ranks = 2)
{
    CHECK_EQ(sa2a_comm_size(self->comm), 2);
}
