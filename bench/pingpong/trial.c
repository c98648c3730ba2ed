#include "pingpong/trial.h"

#include "clock.h"

#include <math.h>

enum { DEFAULT_TX_DEPTH = 128, LEAST_TURNS = 8, MAX_STEPS_A_TURN = 4096 };

#define HOST_WINDOW_BYTES (UINT64_C(8) << 20)
#define GPU_WINDOW_BYTES (UINT64_C(2) << 30)
#define WARMUP_US 5e3
#define TURN_US 20e3

static size_t choose_window(const pingpong_options_t *options, size_t len)
{
    size_t bytes = options->memory.gpu != NULL ? GPU_WINDOW_BYTES : HOST_WINDOW_BYTES;
    size_t window = options->tx_depth > 0 ? options->tx_depth : DEFAULT_TX_DEPTH;

    if (!options->bandwidth)
        return 1;
    if (options->tx_depth == 0 && len > bytes / window)
        window = len < bytes ? bytes / len : 1;
    return options->duration_us == 0 && window > options->iterations ? options->iterations : window;
}

/* Reads the clock once a step. For a latency that is while the message is on its way, where the
 * reading delays nothing. */
static void lead(pingpong_trial_t *trial, double *stamps_us, uint64_t n_steps)
{
    const pingpong_options_t *options = trial->tally.options;
    const carrier_t *carrier = trial->carrier;
    bool acknowledged = options->bandwidth && !options->both_ways;

    for (uint64_t i = 0; i < n_steps; i++) {
        carrier->send(trial->state, trial->window, trial->len);
        if (!options->bandwidth)
            stamps_us[i] = clock_now_us();
        carrier->receive(trial->state, acknowledged ? 1 : trial->window,
                         acknowledged ? 0 : trial->len);
        if (options->bandwidth) {
            tally_await_checks(&trial->tally);
            stamps_us[i] = clock_now_us();
        }
    }
}

static void follow(pingpong_trial_t *trial, uint64_t n_steps)
{
    bool bandwidth = trial->tally.options->bandwidth;

    for (uint64_t i = 0; i < n_steps; i++) {
        trial->carrier->receive(trial->state, trial->window, trial->len);
        if (bandwidth)
            tally_await_checks(&trial->tally);
        trial->carrier->send(trial->state, 1, bandwidth ? 0 : trial->len);
    }
}

/* Times `n_steps` after one that is not timed, and returns their microseconds on every rank. */
static double take_turn(pingpong_trial_t *trial, uint64_t n_steps, bool counts)
{
    static double stamps_us[MAX_STEPS_A_TURN + 1];
    const pingpong_options_t *options = trial->tally.options;
    bool leads = job_rank() == 0 || options->both_ways;

    /* A round trip is two messages in a row; a window both ways is two windows at once. */
    bool twofold = options->bandwidth ? options->both_ways : !options->both_ways;
    double n_messages = (double)trial->window * (twofold ? 2 : 1);

    if (leads)
        lead(trial, stamps_us, n_steps + 1);
    else
        follow(trial, n_steps + 1);
    trial->carrier->pause(trial->state);
    tally_await_checks(&trial->tally);

    for (uint64_t i = 0; counts && job_rank() == 0 && i < n_steps; i++)
        samples_add(&trial->samples, (stamps_us[i + 1] - stamps_us[i]) / n_messages);
    return job_max(leads ? stamps_us[n_steps] - stamps_us[0] : 0);
}

static uint64_t steps_wanted(const pingpong_trial_t *trial)
{
    return (trial->tally.options->iterations + trial->window - 1) / trial->window;
}

/* Also sizes the turns, by the fastest steps so far: one preemption should not shrink them all. */
static void warm_up(pingpong_trial_t *trial)
{
    double duration_us = trial->tally.options->duration_us;
    double step_us = HUGE_VAL;
    double left_us = WARMUP_US;

    for (uint64_t n = 1; n <= 2 || (left_us > 0 && n <= MAX_STEPS_A_TURN); n *= 2) {
        double turn_us = take_turn(trial, n, false);
        step_us = fmin(step_us, turn_us / (double)n);
        left_us -= turn_us;
    }

    double in_all = duration_us > 0 ? duration_us / step_us : (double)steps_wanted(trial);
    double steps = fmin(in_all / LEAST_TURNS, TURN_US / step_us);
    trial->steps_a_turn = (uint64_t)fmin(ceil(steps), MAX_STEPS_A_TURN);
}

/* Returns false, and does nothing, once the trial has had its share. */
static bool take_timed_turn(pingpong_trial_t *trial)
{
    double duration_us = trial->tally.options->duration_us;
    uint64_t n_steps = trial->steps_a_turn;

    if (duration_us == 0 && n_steps > steps_wanted(trial) - trial->n_steps)
        n_steps = steps_wanted(trial) - trial->n_steps;
    if (n_steps == 0 || (duration_us > 0 && trial->spent_us >= duration_us))
        return false;
    trial->spent_us += take_turn(trial, n_steps, true);
    trial->n_steps += n_steps;
    return true;
}

bool pingpong_run(pingpong_trial_t *trials, const pingpong_options_t *options, size_t len)
{
    pingpong_trial_t *end = trials + options->n_carriers;
    bool valid = true;

    for (pingpong_trial_t *trial = trials; trial < end; trial++) {
        trial->carrier = options->carriers[trial - trials];
        trial->len = len;
        trial->window = choose_window(options, len);
        trial->tally = (tally_t){.options = options, .peer = 1 - job_rank()};
        trial->state = trial->carrier->open(&trial->tally, len, trial->window);
        warm_up(trial);
    }
    for (bool more = true; more;) {
        more = false;
        for (pingpong_trial_t *trial = trials; trial < end; trial++)
            more |= take_timed_turn(trial);
    }
    for (pingpong_trial_t *trial = trials; trial < end; trial++) {
        trial->traffic = trial->carrier->close(trial->state);
        trial->valid = fault_none_in_job(&trial->tally.fault, trial->carrier->name, valid);
        valid = valid && trial->valid;
    }
    return valid;
}
