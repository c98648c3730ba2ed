#include "support/crew.h"

#include "support/board.h"

#include <pthread.h>
#include <stdlib.h>

struct crew {
    int rank;
    int n;
    crew_fn work;
    void *arg;
    atomic_int next_index;
    pthread_barrier_t start; /* or the first thread could be done before the last exists */
    pthread_t threads[CREW_MAX];
};

static void *run_member(void *arg)
{
    crew_t *crew = arg;
    board_name_thread(crew->rank);
    int index = crew->next_index++;
    pthread_barrier_wait(&crew->start);
    crew->work(crew->arg, index);
    return NULL;
}

crew_t *crew_start(const rank_t *self, int n, crew_fn work, void *arg)
{
    CHECK_LE(n, CREW_MAX);
    crew_t *crew = check_calloc(1, sizeof(*crew));
    *crew = (crew_t){.rank = self->rank, .n = n, .work = work, .arg = arg};
    CHECK_EQ(pthread_barrier_init(&crew->start, NULL, (unsigned)n), 0);
    for (int i = 0; i < n; i++)
        CHECK_EQ(pthread_create(&crew->threads[i], NULL, run_member, crew), 0);
    return crew;
}

void crew_join(crew_t *crew)
{
    for (int i = 0; i < crew->n; i++)
        CHECK_EQ(pthread_join(crew->threads[i], NULL), 0);
    pthread_barrier_destroy(&crew->start);
    free(crew);
}
