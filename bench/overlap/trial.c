#include "overlap/trial.h"

#include "clock.h"
#include "fault.h"
#include "random.h"

#include <math.h>
#include <mpi.h>
#include <stdlib.h>

enum {
    N_WARMUPS = 3,
    DRAWS_A_SLICE = 10000, /* some tens of microseconds */
    CALIBRATION_SLICES = 100
};

static const mover_t *const movers[OVERLAP_METHODS] = {&mover_sa2a, &mover_ialltoallv,
                                                       &mover_ialltoallv_test};

typedef struct trial {
    const mover_t *mover;
    void *state;
    load_t load;
    uint64_t n_slices;
    double times_us[N_PHASES][OVERLAP_MAX_ROUNDS];
    fault_t fault;
} trial_t;

/* A fixed amount of work rather than a fixed time, so that whatever takes the CPU from it shows.
 * It stays in registers, and so leaves the memory bus to the exchange. */
static void compute_slice(void)
{
    static volatile uint64_t kept;
    uint64_t state = kept;

    for (int i = 0; i < DRAWS_A_SLICE; i++)
        state = random_next(&state);
    kept = state;
}

static double time_phase(trial_t *trial, phase_t phase)
{
    const mover_t *mover = trial->mover;
    bool exchanges = phase != PHASE_COMPUTE;

    if (exchanges)
        mover->write(trial->state);
    MPI_Barrier(MPI_COMM_WORLD);

    double start_us = clock_now_us();
    if (exchanges)
        mover->start(trial->state);
    for (uint64_t i = 0; phase != PHASE_EXCHANGE && i < trial->n_slices; i++) {
        compute_slice();
        if (exchanges && mover->poll != NULL)
            mover->poll(trial->state);
    }
    if (exchanges)
        mover->wait(trial->state);
    double elapsed_us = job_max(clock_now_us() - start_us);

    if (exchanges) {
        if (!mover->read(trial->state))
            fault_note(&trial->fault, "a chunk is missing or has the wrong bytes");
        trial->load.round++;
    }
    return elapsed_us;
}

static double warm_up(trial_t *trial, phase_t phase)
{
    double times_us[N_WARMUPS];

    for (size_t i = 0; i < N_WARMUPS; i++)
        times_us[i] = time_phase(trial, phase);
    return clock_median(times_us, N_WARMUPS);
}

static void open_trial(trial_t *trial, const mover_t *mover, const overlap_plan_t *plan)
{
    trial->mover = mover;
    trial->load = plan->load;
    trial->state = mover->open(&trial->load);
    time_phase(trial, PHASE_EXCHANGE); /* on cold memory */

    trial->n_slices = CALIBRATION_SLICES;
    double slice_us = warm_up(trial, PHASE_COMPUTE) / CALIBRATION_SLICES;
    trial->n_slices =
        (uint64_t)ceil(plan->compute_ratio * warm_up(trial, PHASE_EXCHANGE) / slice_us);
}

static overlap_result_t close_trial(trial_t *trial, size_t n_rounds, bool explain)
{
    overlap_result_t result = {.method = trial->mover->name,
                               .traffic = trial->mover->close(trial->state)};
    double *us = result.median_us;

    for (int phase = 0; phase < N_PHASES; phase++)
        us[phase] = clock_median(trial->times_us[phase], n_rounds);
    /* Noise can take the quotient past either end. */
    double saved_us = us[PHASE_EXCHANGE] + us[PHASE_COMPUTE] - us[PHASE_BOTH];
    result.hidden = fmin(fmax(saved_us / fmin(us[PHASE_EXCHANGE], us[PHASE_COMPUTE]), 0), 1);
    result.valid = fault_none_in_job(&trial->fault, result.method, explain);
    return result;
}

bool overlap_run(const overlap_plan_t *plan, overlap_result_t results[OVERLAP_METHODS])
{
    trial_t *trials = job_calloc(OVERLAP_METHODS, sizeof(*trials));
    bool valid = true;

    for (size_t i = 0; i < OVERLAP_METHODS; i++)
        open_trial(&trials[i], movers[i], plan);
    for (size_t round = 0; round < plan->n_rounds; round++) {
        for (trial_t *trial = trials; trial < trials + OVERLAP_METHODS; trial++) {
            for (phase_t phase = 0; phase < N_PHASES; phase++)
                trial->times_us[phase][round] = time_phase(trial, phase);
        }
    }
    for (size_t i = 0; i < OVERLAP_METHODS; i++) {
        results[i] = close_trial(&trials[i], plan->n_rounds, valid);
        valid = valid && results[i].valid;
    }
    free(trials);
    return valid;
}
