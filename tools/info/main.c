/* sa2a-info: what sa2a can do on this machine, and between the ranks of a job. */
#include "cli.h"
#include "fail.h"
#include "job.h"
#include "launcher.h"
#include "meeting.h"
#include "paths.h"
#include "probe.h"
#include "sample.h"
#include "selftest.h"

#include <limits.h>
#include <sa2a/cuda.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char help[] =
    "Usage: sa2a-info [--ranks N] [--gpu N] [--self-test] [--meet FOLDER] [--timeout S]\n"
    "       mpirun -n N sa2a-info\n"
    "\n"
    "Prints sa2a's version; the transports and devices that carry a chunk here, and why the\n"
    "others do not; each setting with its value; and where each rank is placed. With several\n"
    "ranks, each sends a chunk to every other, and the path that it took is shown.\n"
    "\n"
    "  --self-test      then send checked data of every kind of memory over each path, forward\n"
    "                   it, and print a table of what passed, with its latency and bandwidth\n"
    "  --gpu N          try only this GPU, and make no context on the others; without it,\n"
    "                   the self-test uses GPU 0\n"
    "  --meet FOLDER    form the job through an empty folder that all ranks share, under a\n"
    "                   launcher with no PMIx, or with RANK and WORLD_SIZE set\n"
    "  --timeout S      once the job has formed, fail if a rank does not answer in S seconds\n"
    "                   (120)\n" CLI_COMMON_HELP;

enum { DEFAULT_TIMEOUT_MS = 120000 };

typedef struct options {
    bool self_test;
    const char *no_gpu; /* why the self-test has none, or NULL */
} options_t;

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
    const options_t *options = arg;
    if (sa2a_comm_rank(comm) == 0)
        print_settings(comm);
    const char **paths = paths_report(comm);
    if (sa2a_comm_rank(comm) == 0)
        cli_flush_output();
    if (options->self_test)
        selftest_run(comm, paths, options->no_gpu);
    free(paths);
}

/* Returns why there is no such GPU, or NULL. One that is there but faulty will fail the job. */
static const char *find_gpu(const sa2a_cuda_params_t *cuda)
{
    static sa2a_error_t absence;
    sa2a_comm_params_t params = {
        .struct_size = sizeof(params), .progress = SA2A_PROGRESS_CALLER, .cuda = cuda};
    sa2a_comm_t *comm = NULL;
    sa2a_status_t status = sa2a_comm_create_loopback(&params, 1, &comm);
    absence = *sa2a_last_error();
    sa2a_comm_close(comm, 0);
    return status == SA2A_ERR_UNSUPPORTED ? absence.text : NULL;
}

int main(int argc, char **argv)
{
    static const struct option table[] = {{"gpu", required_argument, 0, 'g'},
                                          {"meet", required_argument, 0, 'm'},
                                          {"self-test", no_argument, 0, 's'},
                                          {"timeout", required_argument, 0, 't'},
                                          CLI_COMMON_OPTIONS};
    cli_t cli = {.options = table, .help = help};
    options_t options = {0};
    meeting_t meeting = {.rank = (int)launcher_rank()};
    int gpu = PROBE_ALL_GPUS;
    fail_timeout_ms = DEFAULT_TIMEOUT_MS;
    for (int option; (option = cli_next(&cli, argc, argv)) != -1;) {
        if (option == 'g')
            gpu = (int)cli_number("--gpu", 0, INT_MAX);
        else if (option == 'm')
            meeting = meeting_at(optarg);
        else if (option == 't')
            fail_timeout_ms = 1000 * (int)cli_number("--timeout", 1, INT_MAX / 1000);
        else
            options.self_test = true;
    }
    if (optind < argc)
        fail_usage("unexpected argument '%s'", argv[optind]);
    if (meeting.folder != NULL && cli.n_ranks != 0)
        fail_usage("--meet and --ranks cannot be combined");

    sa2a_comm_params_t params = {0};
    if (!check_settings() && launcher_size() == 1)
        params = (sa2a_comm_params_t){.bootstrap = SA2A_BOOTSTRAP_MANUAL, .n_ranks = 1};
    if (meeting.folder != NULL)
        params = (sa2a_comm_params_t){.bootstrap = SA2A_BOOTSTRAP_ALLGATHER,
                                      .rank = meeting.rank,
                                      .n_ranks = meeting.n_ranks,
                                      .allgather = meeting_allgather,
                                      .allgather_arg = &meeting};

    /* This comes before the job, since it may explain why there can be none. */
    if (meeting.rank == 0)
        print_machine(gpu);
    sa2a_cuda_params_t cuda = {.struct_size = sizeof(cuda),
                               .device = gpu == PROBE_ALL_GPUS ? 0 : gpu};
    if (options.self_test) {
        options.no_gpu = find_gpu(&cuda);
        params.cuda = options.no_gpu == NULL ? &cuda : NULL;
        samples_create(params.cuda);
    }
    job_t job = job_start_with(cli.n_ranks, params);
    job_run(&job, run_rank, &options);
    meeting_end(&meeting);
    if (options.self_test)
        samples_destroy();
    return 0;
}
