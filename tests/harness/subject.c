/* Tests that end in each of the ways that verdicts.sh looks at. */
#include "support/crew.h"
#include "support/world.h"

#include <stdatomic.h>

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

typedef struct race {
    int count;
    atomic_bool counted; /* relaxed, so it orders nothing */
} race_t;

static void count_first(void *arg, int thread)
{
    (void)thread;
    race_t *race = arg;
    race->count++;
    atomic_store_explicit(&race->counted, true, memory_order_relaxed);
}

WORLD_TEST(subject, races, .n_ranks = 1)
{
    static race_t race;
    crew_t *crew = crew_start(self, 1, count_first, &race);
    AWAIT(atomic_load_explicit(&race.counted, memory_order_relaxed));
    CHECK_EQ(++race.count, 2);
    crew_join(crew);
}
