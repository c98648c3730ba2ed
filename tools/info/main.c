/* sa2a-info: what sa2a can do on this machine, and between the ranks of a job. */
#include "cli.h"
#include "fail.h"
#include "job.h"
#include "launcher.h"
#include "paths.h"
#include "probe.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

static const char help[] =
    "Usage: sa2a-info [--ranks N] [--gpu N]\n"
    "       mpirun -n N sa2a-info\n"
    "\n"
    "Prints sa2a's version; the transports and devices that carry a chunk here, and why the\n"
    "others do not; each setting with its value; and where each rank is placed. With several\n"
    "ranks, each sends a chunk to every other, and the path that it took is shown.\n"
    "\n"
    "  --gpu N          try only this GPU, and make no context on the others\n" CLI_COMMON_HELP;

/* Refuses a bad setting, which would otherwise be given as the reason why nothing works. Returns
 * whether the settings allow a job within one process, as SA2A_PROGRESS=dpa does not. */
static bool check_settings(void)
{
    sa2a_comm_t *comm = NULL;
    sa2a_status_t status = sa2a_comm_create_loopback(NULL, 1, &comm);
    if (status == SA2A_ERR_UNSUPPORTED)
        return false;
    check(status);
    sa2a_comm_close(comm, 0);
    return true;
}

static void print_machine(int gpu)
{
    printf("sa2a %s\n\nTransports\n", sa2a_version());
    probe_transports();
    printf("\nDevices\n");
    probe_devices(gpu);
    cli_flush_output();
}

static void print_settings(const sa2a_comm_t *comm)
{
    const char *name = NULL;
    const char *value = NULL;
    const char *meaning = NULL;
    printf("\nSettings\n");
    for (size_t i = 0; sa2a_comm_setting(comm, i, &name, &value, &meaning) == SA2A_OK; i++) {
        const char *usual = NULL;
        check(sa2a_comm_setting(NULL, i, NULL, &usual, NULL));
        printf("  %-24s %-8s %s", name, value, meaning);
        if (strcmp(value, usual) != 0)
            printf(" (default: %s)", usual);
        putchar('\n');
    }
}

static void run_rank(sa2a_comm_t *comm, const void *arg)
{
    (void)arg;
    if (sa2a_comm_rank(comm) == 0)
        print_settings(comm);
    paths_report(comm);
    if (sa2a_comm_rank(comm) == 0)
        cli_flush_output();
}

int main(int argc, char **argv)
{
    static const struct option options[] = {{"gpu", required_argument, 0, 'g'}, CLI_COMMON_OPTIONS};
    cli_t cli = {.options = options, .help = help};
    int gpu = PROBE_ALL_GPUS;
    while (cli_next(&cli, argc, argv) == 'g')
        gpu = (int)cli_number("--gpu", 0, INT_MAX);
    if (optind < argc)
        fail_usage("unexpected argument '%s'", argv[optind]);

    sa2a_comm_params_t params = {0};
    if (!check_settings() && launcher_size() == 1)
        params = (sa2a_comm_params_t){.bootstrap = SA2A_BOOTSTRAP_MANUAL, .n_ranks = 1};

    /* This comes before the job, since it may explain why there can be none. */
    if (launcher_rank() == 0)
        print_machine(gpu);
    job_t job = job_start_with(cli.n_ranks, params);
    job_run(&job, run_rank, NULL);
    return 0;
}
