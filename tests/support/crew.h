/* Extra threads of one rank. */
#ifndef TEST_CREW_H
#define TEST_CREW_H

#include "support/world.h"

enum { CREW_MAX = 8 };

typedef struct crew crew_t;
typedef void (*crew_fn)(void *arg, int index);

/* Runs `work` on `n` threads, with the indices 0 to n - 1. */
crew_t *crew_start(const rank_t *self, int n, crew_fn work, void *arg);

/* Waits for the threads, and frees the crew. */
void crew_join(crew_t *crew);

#endif
