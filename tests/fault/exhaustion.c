/* The process runs out of address space. Unlike those of allocations.c, these refusals reach
 * hwloc and the loader too. */
#include "fault/rig/job.h"
#include "fault/rig/sandbox.h"
#include "fault/rig/trial.h"

#include <criterion/parameterized.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

typedef struct shortage {
    uint64_t room;
    bool late; /* it begins once the communicators exist */
} shortage_t;

static void on_new_thread(void *(*work)(void *arg), void *arg)
{
    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, NULL, work, arg), 0);
    CHECK_EQ(pthread_join(thread, NULL), 0);
}

static void check_want_of_memory(const sa2a_error_t *error)
{
    /* A thread's stack is the system's to refuse, and a dropped endpoint looks like a death. */
    CHECK_THAT(error->status == SA2A_OK || error->status == SA2A_ERR_NO_MEMORY ||
                   error->status == SA2A_ERR_SYSTEM || error->status == SA2A_ERR_PEER,
               "%s", error->text);
}

static void try_shortage(const void *arg)
{
    const shortage_t *shortage = arg;
    pair_t pair;
    dprintf(STDOUT_FILENO, "%zu KiB%s\n", (size_t)(shortage->room / KIB),
            shortage->late ? ", late" : "");
    if (!shortage->late)
        sandbox_limit(RLIMIT_AS, shortage->room);
    sa2a_status_t opened = pair_open(&pair);
    if (shortage->late) {
        CHECK_OK(opened);
        sandbox_limit(RLIMIT_AS, shortage->room);
    }
    sa2a_error_t error = trial_run(&pair, opened);
    check_want_of_memory(&error);
}

static struct criterion_test_params shortages(size_t n_steps)
{
    enum { MOST_STEPS = 1024, EARLY_BYTES = 256 * MIB, LATE_BYTES = 64 * MIB };
    static shortage_t cases[2 * MOST_STEPS];
    for (size_t i = 0; i < n_steps; i++) {
        cases[2 * i] = (shortage_t){EARLY_BYTES / n_steps * i, false};
        cases[2 * i + 1] = (shortage_t){LATE_BYTES / n_steps * i * i / n_steps, true};
    }
    return cr_make_param_array(shortage_t, cases, 2 * n_steps);
}

ParameterizedTestParameters(exhaustion, at_any_point_ends_well_or_in_an_error)
{
    return shortages(5);
}

ParameterizedTest(shortage_t *shortage, exhaustion, at_any_point_ends_well_or_in_an_error)
{
    job_run_alone(try_shortage, shortage);
}

ParameterizedTestParameters(slow, exhaustion_at_a_thousand_points)
{
    return shortages(500);
}

ParameterizedTest(shortage_t *shortage, slow, exhaustion_at_a_thousand_points)
{
    job_run_alone(try_shortage, shortage);
}

static void *run_exhausted(void *pair)
{
    sandbox_exhaust_memory();
    sa2a_error_t error = trial_run(pair, SA2A_OK);
    check_want_of_memory(&error);
    return NULL;
}

/* The thread is the first but the creator to enter the library, and it has to close a
 * connection. */
static void enter_exhausted(const void *arg)
{
    (void)arg;
    pair_t pair;
    CHECK_EQ(setenv("SA2A_PROGRESS", "caller", 1), 0);
    CHECK_EQ(setenv("SA2A_SHARE", "0", 1), 0);
    CHECK_OK(pair_open(&pair));
    CHECK_OK(trial_exchange(&pair).status);
    on_new_thread(run_exhausted, &pair);
}

Test(exhaustion, spares_a_thread_that_is_new_to_the_library)
{
    job_run_alone(enter_exhausted, NULL);
}

static void find(void *library, const char *name, void *function_p)
{
    void *symbol = dlsym(library, name);
    CHECK(symbol != NULL);
    memcpy(function_p, &symbol, sizeof(symbol));
}

static void *fail_exhausted(void *library)
{
    __typeof__(sa2a_comm_create_loopback) *create;
    __typeof__(sa2a_last_error) *last_error;
    find(library, "sa2a_comm_create_loopback", &create);
    find(library, "sa2a_last_error", &last_error);
    CHECK_OK(last_error()->status); /* glibc allocates the thread's data at its first use */
    sandbox_exhaust_memory();
    sa2a_comm_t *comm;
    CHECK_EQ(create(NULL, 1, &comm), SA2A_ERR_NO_MEMORY);
    CHECK_HAS(last_error()->text, "out of memory");
    return NULL;
}

/* The loader takes a copy for another library, which it has not seen at start-up. */
static void open_a_copy(const void *arg)
{
    (void)arg;
    int file = open(TEST_LIBRARY, O_RDONLY | O_CLOEXEC);
    int copy = memfd_create("library", MFD_CLOEXEC);
    CHECK(sendfile(copy, file, NULL, 1024 * MIB) > 0);
    char path[32];
    snprintf(path, sizeof(path), "/proc/self/fd/%d", copy);
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    CHECK_THAT(library != NULL, "%s", dlerror());
    on_new_thread(fail_exhausted, library);
}

Test(exhaustion, spares_a_thread_of_a_host_that_opened_the_library_late)
{
    job_run_alone(open_a_copy, NULL);
}
