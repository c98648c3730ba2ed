/* Worlds of processes, on one host or several (see hosts.h), and the faults that befall them. */
#ifndef TEST_FAULT_JOB_H
#define TEST_FAULT_JOB_H

#include "support/round.h"

/* How soon a death must be known. */
#define NOTICE_MS timing_scale(2000)

/* Chunks of every size up to 1 MiB, inserted in every way. */
#define SOME_CHUNKS ((load_t){.n_chunks = 12, .len = MIB, .ragged = true, .way = WAY_MIXED})

/* Like WORLD_TEST(). */
#define JOB_TEST(suite, name, ...)                                     \
    static void suite##_##name##_job(rank_t *self);                    \
    Test(suite, name)                                                  \
    {                                                                  \
        job_run((world_t){.body = suite##_##name##_job, __VA_ARGS__}); \
    }                                                                  \
    static void suite##_##name##_job(rank_t *self)

void job_run(world_t world);

/* Whether chunks that are not shared go by TCP, or else through UCX's shared memory. */
bool job_uses_tcp(void);

/* Whether the rank's transport is UCX. */
bool job_uses_ucx(const rank_t *self);

/* Skips a test that breaks connections as they are made, on a UCX that aborts for that. */
void job_skip_if_wireup_can_abort(const rank_t *self);

/* Runs `body` in a watched process that has not used the library yet. */
void job_run_alone(void (*body)(const void *arg), const void *arg);

/* Opens this rank's end of a round with one edge. The rank is `src` or `dst`. */
round_t *job_open_edge(const rank_t *self, uint64_t op_id, int src, int dst, load_t load);

/* Opens this rank's end of a round in which it and `peer` send to each other. */
round_t *job_open_with(const rank_t *self, uint64_t op_id, int peer, load_t load);

/* Notes that the fault happens now. The note takes the last bytes of the shared memory. */
void job_mark_fault(const rank_t *self);

/* Marks the fault, and kills `victim`. */
void job_kill(const rank_t *self, int victim);

/* Has another thread mark the fault and kill this rank, `delay_us` from now. */
void job_die_after(rank_t *self, int64_t delay_us);

/* Checks that the round fails within `limit_ms` of the mark with an error that names `peer`,
 * prints the time that it took, and destroys the round. */
sa2a_error_t job_expect_loss(const rank_t *self, round_t *round, int peer, int limit_ms);

/* Checks that the error blames `peer`, in its text too. */
void job_check_blame(const sa2a_error_t *error, int peer);

#endif
