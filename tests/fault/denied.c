/* Denies one system call or lowers one limit: before the library is first used, and again once the
 * communicators exist. It must work or explain itself, never hang or die, and leave no thread. */
#include "fault/rig/job.h"
#include "fault/rig/sandbox.h"
#include "fault/rig/trial.h"
#include "support/timing.h"

#include <criterion/parameterized.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

typedef enum outcome { MAY_FAIL, MUST_WORK } outcome_t;

/* Criterion copies these to another process, so they hold no pointer. */
typedef struct restriction {
    char name[32];
    outcome_t outcome;
    int call; /* or -1, for a limit */
    int resource;
    bool late;
    uint64_t room;
} restriction_t;

#define CALL(name, outcome)        \
    {                              \
#name, outcome, SYS_##name \
    }
#define LIMIT(name, room, outcome)                               \
    {                                                            \
#name " " #room, outcome, -1, RLIMIT_##name, false, room \
    }

static const restriction_t restrictions[] = {
    CALL(memfd_create, MUST_WORK),
    CALL(ftruncate, MUST_WORK),
    CALL(fcntl, MAY_FAIL),
    CALL(madvise, MUST_WORK),
    CALL(getrandom, MUST_WORK),
    CALL(prlimit64, MAY_FAIL),
    CALL(prctl, MUST_WORK),
    CALL(pidfd_open, MUST_WORK),
    CALL(shmget, MUST_WORK),
    CALL(shmat, MAY_FAIL),
    CALL(process_vm_readv, MUST_WORK),
    CALL(membarrier, MUST_WORK),
    CALL(mbind, MUST_WORK),
    CALL(get_mempolicy, MUST_WORK),
    CALL(sched_getaffinity, MAY_FAIL),
    CALL(sched_setaffinity, MUST_WORK),
    CALL(sched_yield, MUST_WORK),
    CALL(openat, MAY_FAIL),
    CALL(ioctl, MAY_FAIL),
    CALL(socket, MAY_FAIL),
    CALL(bind, MAY_FAIL),
    CALL(listen, MAY_FAIL),
    CALL(connect, MAY_FAIL),
    CALL(accept4, MAY_FAIL),
    CALL(getsockopt, MAY_FAIL),
    CALL(setsockopt, MAY_FAIL),
    CALL(shutdown, MUST_WORK),
    CALL(sendmsg, MAY_FAIL),
    CALL(recvmsg, MAY_FAIL),
    CALL(eventfd2, MAY_FAIL),
    CALL(pipe2, MAY_FAIL),
    CALL(epoll_create1, MAY_FAIL),
    CALL(epoll_ctl, MAY_FAIL),
    CALL(ppoll, MAY_FAIL),
    CALL(timerfd_create, MAY_FAIL),
    CALL(clone3, MAY_FAIL),
    LIMIT(FSIZE, 0, MUST_WORK),
    LIMIT(FSIZE, 100 * KIB, MUST_WORK),
    LIMIT(MEMLOCK, 0, MUST_WORK),
    LIMIT(NPROC, 0, MAY_FAIL),
    LIMIT(AS, 2048 * MIB, MUST_WORK),
    LIMIT(NOFILE, 128, MUST_WORK),
};

static void impose(const restriction_t *restriction)
{
    if (restriction->call >= 0)
        sandbox_deny(restriction->call, EPERM);
    else
        sandbox_limit(restriction->resource, restriction->room);
}

/* From the directory's link count, since opening it may be denied. */
static nlink_t count_threads(void)
{
    struct stat tasks;
    CHECK_EQ(stat("/proc/self/task", &tasks), 0);
    return tasks.st_nlink - 2;
}

static void try_restricted(const void *arg)
{
    const restriction_t *restriction = arg;
    nlink_t n_threads = count_threads();
    pair_t pair;
    dprintf(STDOUT_FILENO, "%s%s\n", restriction->name, restriction->late ? ", late" : "");

    /* A lack of descriptors is taken for a passing one until a quarter of this has gone. */
    if (restriction->resource == RLIMIT_NOFILE && restriction->outcome == MAY_FAIL)
        setenv("SA2A_PEER_TIMEOUT_MS", "400", true);
    if (!restriction->late)
        impose(restriction);
    sa2a_status_t opened = pair_open(&pair);
    if (restriction->late) {
        CHECK_OK(opened);
        impose(restriction);
    }
    sa2a_error_t error = trial_run(&pair, opened);
    CHECK_THAT(error.status == SA2A_OK || restriction->outcome == MAY_FAIL, "%s: %s",
               restriction->name, error.text);
    AWAIT(count_threads() == n_threads);
}

ParameterizedTestParameters(denied, each_restriction_ends_well_or_in_an_error)
{
    enum { N = COUNT_OF(restrictions), FEW_FILES = 20, MANY_FILES = 72 };
    static restriction_t cases[2 * N + FEW_FILES + MANY_FILES];
    size_t n = 0;
    for (size_t i = 0; i < 2 * N; i++, n++) {
        cases[n] = restrictions[i / 2];
        cases[n].late = i % 2;
    }

    /* Each descriptor in turn is the first that cannot be had. */
    for (unsigned i = 0; i < FEW_FILES + MANY_FILES; i++, n++) {
        bool late = i < FEW_FILES;
        unsigned room = late ? i : i - FEW_FILES;
        cases[n] = (restriction_t){"", MAY_FAIL, -1, RLIMIT_NOFILE, late, room};
        snprintf(cases[n].name, sizeof(cases[n].name), "NOFILE %u", room);
    }
    return cr_make_param_array(restriction_t, cases, n);
}

ParameterizedTest(restriction_t *restriction, denied, each_restriction_ends_well_or_in_an_error)
{
    job_run_alone(try_restricted, restriction);
}

static void *finish(void *ex)
{
    CHECK_OK(sa2a_insert_finished(ex));
    return NULL;
}

static void finish_elsewhere_with_no_barrier(const void *arg)
{
    (void)arg;
    sa2a_comm_t *comm;
    sa2a_exchange_t *ex;
    sa2a_comm_params_t settings = {sizeof(settings), .progress = SA2A_PROGRESS_CALLER};
    CHECK_OK(sa2a_comm_create_loopback(&settings, 1, &comm));
    sa2a_exchange_params_t params = {sizeof(params), 0, &(int){0}, 1, &(int){0}, 1};
    CHECK_OK(sa2a_exchange_create(comm, &params, &ex));
    for (uint64_t i = 0; i < 3; i++)
        CHECK_OK(sa2a_insert(ex, 0, NULL, 0, &i, sizeof(i)));

    sandbox_deny(SYS_membarrier, EPERM);
    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, NULL, finish, ex), 0);
    CHECK_EQ(pthread_join(thread, NULL), 0);
    sa2a_batch_t *batch;
    CHECK_OK(sa2a_extract(ex, 0, PATIENCE, &batch));
    CHECK_EQ(sa2a_batch_count(batch), 3);
    sa2a_batch_release(batch);
    sa2a_exchange_destroy(ex);
    CHECK_OK(sa2a_comm_close(comm, PATIENCE));
}

Test(denied, another_thread_sends_what_was_inserted_before_membarrier_was_denied)
{
    job_run_alone(finish_elsewhere_with_no_barrier, NULL);
}
