/* Criterion gives each test a process of its own, so a test may change its environment freely. */
#ifndef TEST_ENVIRONMENT_H
#define TEST_ENVIRONMENT_H

#include "support/round.h"

/* A suite's fixture: removes the settings and the launcher that the user's shell may have. */
void environment_clear(void);

void environment_set(const char *name, const char *value);

/* Tries to make a loopback job of one rank, and closes it again. `params` may be NULL. */
sa2a_status_t environment_try(const sa2a_comm_params_t *params);

#endif
