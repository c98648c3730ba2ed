#include "exchange/timing.h"

#include "clock.h"

#include <math.h>

enum { N_BATCHES = 9, N_SLOW_BATCHES = 3, N_LONE_ROUNDS = 7, LEAD_IN_SHARE = 8 };

#define WARMUP_SHARE 0.06 /* of a method's time */
#define SHORT_STEP_US 10e3
#define TURN_US 4e3
#define SETTLED_RATIO 0.75
#define FASTEST_ROUND_US 0.02 /* an empty round can be shorter than a tick of the clock */

/* Every rank gets the same times from trial_time(), so all take the same decisions below. */

/* A single round that is this short is mostly noise, so the figure is the median of several. */
static bool repeats_lone_rounds(const schedule_t *schedule, double round_us)
{
    return schedule->rounds == SCHEDULE_AUTO && round_us < SHORT_STEP_US / 10;
}

/* Only a planned method can be made afresh on equal terms, since it connects while it opens. The
 * others connect in their first round, which MPI does once in a job. */
static double time_first_round(trial_t *trial, const schedule_t *schedule)
{
    double times_us[N_LONE_ROUNDS] = {trial_time_one(trial)};
    size_t n = 1;

    while (n < N_LONE_ROUNDS && trial->method->planned &&
           repeats_lone_rounds(schedule, times_us[0]))
        times_us[n++] = trial_time_fresh(trial);
    return clock_median(times_us, n);
}

static double time_lone_round(trial_t *trial, const schedule_t *schedule, bool replans)
{
    double times_us[N_LONE_ROUNDS];

    if (!repeats_lone_rounds(schedule, trial->median_us) ||
        (replans && trial->method->ops->replan == NULL))
        return (double)NAN;
    for (size_t i = 0; i < N_LONE_ROUNDS; i++) {
        if (replans)
            trial->method->ops->replan(trial->state, trial->setting);
        times_us[i] = trial_time_one(trial);
    }
    return clock_median(times_us, N_LONE_ROUNDS);
}

/* Returns the best estimate so far of a round's time. */
static double warm_up(trial_t *trial, const schedule_t *schedule)
{
    uint64_t warmup = schedule->warmup;

    if (warmup == 0)
        return trial->first_round_us;
    if (warmup != SCHEDULE_AUTO)
        return trial_time(trial, warmup) / (double)warmup;

    /* The fastest step counts, or one preemption would cut the whole measurement short. Short
     * steps go on for as long as they get much faster, which outgrows a stall at their start. */
    double round_us = HUGE_VAL;
    double left_us = WARMUP_SHARE * schedule->budget_us;
    uint64_t n_rounds = 1;
    for (int step = 0, settling = true; step < 2 || left_us > 0 || settling; step++) {
        double step_us = trial_time(trial, n_rounds);
        bool is_short = step_us < SHORT_STEP_US;

        settling = is_short && step_us / (double)n_rounds < SETTLED_RATIO * round_us;
        round_us = fmin(round_us, step_us / (double)n_rounds);
        left_us -= step_us;
        n_rounds *= is_short ? 2 : 1;
    }
    return round_us;
}

static uint64_t choose_rounds(double round_us, double budget_us)
{
    if (round_us > budget_us)
        return N_SLOW_BATCHES;
    return N_BATCHES * (uint64_t)ceil(budget_us / N_BATCHES / fmax(round_us, FASTEST_ROUND_US));
}

/* A machine's speed can change within a batch. So short rounds are timed in turns of a few
 * milliseconds. Untimed rounds lead each turn in, since the method's caches have gone cold and
 * sa2a's progress thread has taken over. Returns the rounds in a turn, or 0 if a batch is not
 * split. */
static uint64_t choose_turn(const schedule_t *schedule, double round_us)
{
    uint64_t n_rounds = (uint64_t)(TURN_US / fmax(round_us, FASTEST_ROUND_US));

    return schedule->rounds == SCHEDULE_AUTO && n_rounds >= 2 * (uint64_t)LEAD_IN_SHARE ? n_rounds
                                                                                        : 0;
}

static double time_turn(trial_t *trial, const schedule_t *schedule, uint64_t n_rounds, bool split)
{
    double time_us = 0;

    if (schedule->pause_us == 0) {
        if (split)
            trial_time(trial, n_rounds / LEAD_IN_SHARE + 1);
        return trial_time(trial, n_rounds);
    }
    trial_time_one(trial); /* or the first pause would include the other methods' turns */
    for (uint64_t i = 0; i < n_rounds; i++) {
        clock_spin_until_us(clock_now_us() + schedule->pause_us);
        time_us += trial_time_one(trial);
    }
    return time_us;
}

static void time_batch(trial_t *trials, size_t n_trials, const schedule_t *schedule,
                       const uint64_t *turns, uint64_t batch, double batch_us[][N_BATCHES])
{
    uint64_t done[METHOD_COUNT] = {0};

    for (bool more = true; more;) {
        more = false;
        for (size_t i = 0; i < n_trials; i++) {
            uint64_t n_all = (trials[i].n_rounds + N_BATCHES - 1 - batch) / N_BATCHES;
            uint64_t n = turns[i] > 0 && turns[i] < n_all - done[i] ? turns[i] : n_all - done[i];

            if (n == 0)
                continue;
            batch_us[i][batch] += time_turn(&trials[i], schedule, n, turns[i] > 0) / (double)n_all;
            done[i] += n;
            more |= done[i] < n_all;
        }
    }
}

static void summarise(trial_t *trial, double *batch_us)
{
    size_t n = trial->n_rounds < N_BATCHES ? trial->n_rounds : N_BATCHES;

    trial->median_us = clock_median(batch_us, n);
    trial->min_us = batch_us[0];
    trial->max_us = batch_us[n - 1];
}

void timing_run(trial_t *trials, size_t n_trials, const schedule_t *schedule)
{
    double batch_us[METHOD_COUNT][N_BATCHES] = {0};
    uint64_t turns[METHOD_COUNT] = {0};

    for (trial_t *trial = trials; trial < trials + n_trials; trial++) {
        trial->first_round_us = time_first_round(trial, schedule);
        double round_us = warm_up(trial, schedule) + schedule->pause_us;
        trial->n_rounds = schedule->rounds == SCHEDULE_AUTO
                              ? choose_rounds(round_us, schedule->budget_us)
                              : schedule->rounds;
        turns[trial - trials] = choose_turn(schedule, round_us);
    }

    for (uint64_t batch = 0; batch < N_BATCHES; batch++)
        time_batch(trials, n_trials, schedule, turns, batch, batch_us);

    for (size_t i = 0; i < n_trials; i++) {
        summarise(&trials[i], batch_us[i]);
        trials[i].lone_round_us = time_lone_round(&trials[i], schedule, false);
        trials[i].replanned_round_us = time_lone_round(&trials[i], schedule, true);
    }
}
