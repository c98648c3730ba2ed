#include "commands.h"
#include "exchange/options.h"
#include "exchange/report.h"
#include "exchange/timing.h"
#include "exchange/trial.h"
#include "exchange/workload.h"
#include "job.h"
#include "machine.h"

#include <stdio.h>
#include <stdlib.h>

/* Leaves out what only a group brought in and cannot run here. A method asked for by name must. */
static void drop_impossible(method_list_t *methods, const setting_t *setting)
{
    size_t n_kept = 0;

    for (size_t i = 0; i < methods->count; i++) {
        method_choice_t choice = methods->choices[i];
        const method_ops_t *ops = choice.method->ops;
        const char *obstacle = ops->obstacle != NULL ? ops->obstacle(setting) : NULL;

        if (setting->memory->kind == SA2A_MEMORY_DEVICE && choice.method->family != FAMILY_SA2A) {
            if (choice.by_name)
                job_refuse("%s cannot run: it does not take --buffers cuda", choice.method->name);
        } else if (obstacle == NULL) {
            methods->choices[n_kept++] = choice;
        } else if (choice.by_name) {
            job_refuse("%s cannot run: %s", choice.method->name, obstacle);
        } else if (job_rank() == 0 && choice.method->family != FAMILY_SA2A) {
            job_say("%s is left out: %s", choice.method->name, obstacle);
        }
    }
    if (n_kept == 0)
        job_refuse("none of the methods can run this work");
    methods->count = n_kept;
}

/* Collective. Returns whether every chunk was right; if not, one rank names the first bad one. */
static bool run(const options_t *options, const setting_t *setting)
{
    size_t n_trials = options->methods.count;
    trial_t *trials = job_calloc(n_trials, sizeof(*trials));
    bool valid = true;

    for (size_t i = 0; i < n_trials; i++)
        trial_open(&trials[i], options->methods.choices[i].method, setting);
    timing_run(trials, n_trials, &options->schedule);
    for (size_t i = 0; i < n_trials; i++) {
        trial_close(&trials[i], valid);
        valid = valid && trials[i].valid;
    }

    report_t report = {.shape = &options->shape,
                       .setting = setting,
                       .trials = trials,
                       .n_trials = n_trials,
                       .peak_resident_bytes = machine_peak_resident_bytes()};
    if (job_rank() == 0)
        report_print(&report, options->format);
    free(trials);
    return valid;
}

/* Collective. Takes the options by value, since each shape drops the methods that it rules out. */
static bool run_shape(options_t options, const machine_t *machine)
{
    workload_t work;
    setting_t setting = {&work, machine, &options.memory, options.stream_memory};

    workload_build(&work, &options.shape);
    drop_impossible(&options.methods, &setting);
    memory_open(&options.memory);
    bool valid = run(&options, &setting);
    workload_free(&work);
    return valid;
}

int exchange_command(int argc, char **argv)
{
    options_t options;
    machine_t machine;
    bool valid = true;

    options_parse(&options, argc, argv);
    job_start();
    machine_survey(&machine);
    for (size_t i = 0; valid && i < options.chunks.count * options.bytes.count; i++) {
        if (options.paired && i / options.bytes.count != i % options.bytes.count)
            continue;
        options.shape.n_chunks = options.chunks.values[i / options.bytes.count];
        options.shape.bytes = options.bytes.values[i % options.bytes.count];
        if (i > 0 && options.format == FORMAT_TABLE && job_rank() == 0)
            putchar('\n');
        valid = run_shape(options, &machine);
        fflush(stdout);
    }
    machine_free(&machine);
    return job_finish(valid ? EXIT_SUCCESS : EXIT_FAILURE);
}
