#include "commands.h"
#include "pingpong/report.h"

#include <stdio.h>
#include <stdlib.h>

int pingpong_command(int argc, char **argv)
{
    pingpong_options_t options;
    machine_t machine;
    bool valid = true;

    pingpong_options_parse(&options, argc, argv);
    job_start();
    if (job_size() != 2)
        job_refuse("pingpong needs 2 ranks, and this job has %d; start it with 'mpirun -n 2'",
                   job_size());
    memory_open(&options.memory);
    machine_survey(&machine);

    for (size_t i = 0; valid && i < options.sizes.count; i++) {
        pingpong_trial_t *trials = job_calloc(options.n_carriers, sizeof(*trials));

        valid = pingpong_run(trials, &options, options.sizes.values[i]);
        if (job_rank() == 0)
            pingpong_report_print(
                &(pingpong_report_t){&options, &machine, trials, .is_first = i == 0});
        fflush(stdout);
        free(trials);
    }
    machine_free(&machine);
    return job_finish(valid ? EXIT_SUCCESS : EXIT_FAILURE);
}
