#include "job.h"

#include <errno.h>
#include <mpi.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    EXIT_USAGE = 2,
    MESSAGE_LEN = 1024,
    CLAIM_POLLS = 200,   /* of a millisecond each */
    SPEAKER_WAIT_S = 10, /* for the abort of the rank that speaks */
};

static struct {
    bool started;
    int rank;
    int size;
    MPI_Comm claims; /* carries nothing but "I am failing" */
} job = {.size = 1};

static void on_mpi_error(MPI_Comm *comm, int *code, ...)
{
    char text[MPI_MAX_ERROR_STRING];
    int len;

    (void)comm;
    MPI_Error_string(*code, text, &len);
    job_fail("%s", text);
}

void job_start(void)
{
    MPI_Errhandler handler;

    /* sa2a's thread never calls MPI, and asking for a thread level would make MPI take locks. */
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &job.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &job.size);
    MPI_Comm_dup(MPI_COMM_WORLD, &job.claims);
    MPI_Comm_set_errhandler(job.claims, MPI_ERRORS_RETURN);
    job.started = true;

    MPI_Comm_create_errhandler(on_mpi_error, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    MPI_Errhandler_free(&handler);
}

int job_rank(void)
{
    return job.rank;
}

int job_size(void)
{
    return job.size;
}

int job_next_rank(void)
{
    return (job.rank + 1) % job.size;
}

int job_previous_rank(void)
{
    return (job.rank + job.size - 1) % job.size;
}

int job_finish(int exit_status)
{
    if (fflush(stdout) != 0 || ferror(stdout)) {
        job_say("cannot write the output: %s", strerror(errno));
        exit_status = EXIT_FAILURE;
    }
    if (job.started) {
        /* A launcher kills the job at the first bad exit, so nobody leaves before all is said. */
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_Comm_free(&job.claims);
        MPI_Finalize();
    }
    return exit_status;
}

/* One write a line, so that the lines of two ranks cannot mix. */
__attribute__((format(printf, 2, 0))) static void say(const char *prefix, const char *format,
                                                      va_list args)
{
    char text[MESSAGE_LEN];

    vsnprintf(text, sizeof(text), format, args);
    fprintf(stderr, "sa2a-bench: %s%s\n", prefix, text);
}

void job_say(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    say("", format, args);
    va_end(args);
}

/* Under a launcher, MPI tells which rank prints. With none, starting it only takes time. */
static void start_if_launched(void)
{
    if (!job.started && (getenv("PMIX_RANK") != NULL || getenv("PMI_RANK") != NULL))
        job_start();
}

void job_help(const char *format, ...)
{
    va_list args;

    start_if_launched();
    va_start(args, format);
    if (job.rank == 0)
        vprintf(format, args);
    va_end(args);
    exit(job_finish(EXIT_SUCCESS));
}

void job_refuse(const char *format, ...)
{
    va_list args;

    start_if_launched();
    va_start(args, format);
    if (job.rank == 0)
        say("", format, args);
    va_end(args);
    exit(job_finish(EXIT_USAGE));
}

static void send_claim(int peer)
{
    MPI_Request request;

    if (MPI_Isend(NULL, 0, MPI_BYTE, peer, 0, job.claims, &request) == MPI_SUCCESS)
        MPI_Request_free(&request);
}

/* Returns the rank behind a claim that has arrived, or -1. */
static int take_claim(void)
{
    MPI_Status status;
    int found = 0;

    /* Twice, because a probe may look before it makes progress. */
    for (int i = 0; i < 2 && !found; i++)
        MPI_Iprobe(MPI_ANY_SOURCE, 0, job.claims, &found, &status);
    if (!found)
        return -1;
    MPI_Recv(NULL, 0, MPI_BYTE, status.MPI_SOURCE, 0, job.claims, MPI_STATUS_IGNORE);
    return status.MPI_SOURCE;
}

/* Picks the failing rank that speaks: the first, whose cause is the likeliest root, or the lowest
 * of several at once. It awaits no answer, since the healthy ranks are not listening. */
static bool claim_last_word(void)
{
    if (take_claim() >= 0)
        return false;

    for (int peer = 0; peer < job.size; peer++) {
        if (peer != job.rank)
            send_claim(peer);
    }
    for (int i = 0; i < CLAIM_POLLS; i++) {
        for (int rival = take_claim(); rival >= 0; rival = take_claim()) {
            if (rival < job.rank)
                return false;
        }
        usleep(1000);
    }
    return true;
}

void job_fail(const char *format, ...)
{
    char prefix[32];
    va_list args;

    if (job.started && !claim_last_word())
        sleep(SPEAKER_WAIT_S);

    snprintf(prefix, sizeof(prefix), "rank %d: ", job.rank);
    va_start(args, format);
    say(prefix, format, args);
    va_end(args);
    if (job.started)
        MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    _Exit(EXIT_FAILURE);
}

int job_lowest_rank_where(bool condition)
{
    int rank = condition ? job.rank : job.size;

    MPI_Allreduce(MPI_IN_PLACE, &rank, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
    return rank;
}

void job_fail_if_any(const char *reason)
{
    int speaker = job_lowest_rank_where(reason != NULL);

    if (reason != NULL && speaker == job.rank)
        job_say("rank %d: %s", job.rank, reason);
    if (reason != NULL || speaker < job.size)
        exit(job_finish(EXIT_FAILURE));
}

double job_max(double value)
{
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return value;
}

void *job_calloc(size_t count, size_t size)
{
    void *memory = calloc(count > 0 ? count : 1, size);

    if (memory == NULL)
        job_fail("cannot allocate %zu times %zu bytes", count, size);
    return memory;
}
