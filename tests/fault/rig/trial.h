/* Exchanges on a pair in which any call may be refused. What must hold all the same is checked:
 * each exchange ends, each error is explained, what arrives is right, a source that ends is whole,
 * and wrapped memory is released once. */
#ifndef TEST_FAULT_TRIAL_H
#define TEST_FAULT_TRIAL_H

#include "fault/rig/pair.h"

/* Runs a holding, a streaming and a discovering exchange. Returns the first error, or one whose
 * status is SA2A_OK. */
sa2a_error_t trial_exchange(const pair_t *pair);

/* The same if `opened`, which opening the pair gave, is SA2A_OK. Then closes the pair. */
sa2a_error_t trial_run(pair_t *pair, sa2a_status_t opened);

#endif
