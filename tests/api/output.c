/* The library prints only when asked. */
#include "api/environment.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

TestSuite(output, .init = environment_clear);

/* Runs `action` with stdout and stderr, its children's too, going to the text that it returns. */
static const char *printed_by(void (*action)(void))
{
    static char text[2048];
    const int streams[] = {STDOUT_FILENO, STDERR_FILENO};
    int saved[COUNT_OF(streams)];
    int file = memfd_create("output", MFD_CLOEXEC);
    fflush(NULL);
    for (size_t i = 0; i < COUNT_OF(streams); i++) {
        saved[i] = dup(streams[i]);
        CHECK(saved[i] >= 0 && dup2(file, streams[i]) >= 0);
    }
    action();
    fflush(NULL);
    for (size_t i = 0; i < COUNT_OF(streams); i++)
        CHECK(dup2(saved[i], streams[i]) >= 0 && close(saved[i]) == 0);

    ssize_t len = pread(file, text, sizeof(text) - 1, 0);
    CHECK(len >= 0 && close(file) == 0);
    text[len] = '\0';
    return text;
}

static void succeed_and_fail(rank_t *self)
{
    int other = 1 - self->rank;
    round_spec_t spec = round_ring(self->comm, (load_t){.n_chunks = 3, .len = MIB});
    round_run(self->comm, spec);

    round_t *round = round_open(self->comm, spec);
    CHECK_INVALID(sa2a_insert(round->ex, 5, NULL, 0, NULL, 0));
    CHECK_STATUS(sa2a_wait(round->ex, 1), SA2A_TIMEOUT);
    round_send_unfinished(round);
    rank_barrier(self);
    if (self->rank == 1 && self->is_process)
        rank_kill(1);
    if (!self->is_process)
        CHECK_OK(sa2a_comm_fail_peer(self->comm, other, NULL));
    round_expect_failure(round, SA2A_ERR_PEER, ROUND_BLAME_ANYONE);
    round_destroy(round);
}

static void run_eventful_job(void)
{
    world_run(&(world_t){.n_ranks = 2, .body = succeed_and_fail});
}

static void create_and_close(void)
{
    CHECK_OK(environment_try(NULL));
}

Test(output, nothing_is_printed_unasked)
{
    environment_set("SA2A_MISSPELT", "1");
    const char *printed = printed_by(run_eventful_job);
    /* LeakSanitizer remarks, in each child, that Criterion's thread did not survive the fork. */
    while (strncmp(printed, "==", 2) == 0 && strchr(printed, '\n') != NULL)
        printed = strchr(printed, '\n') + 1;
    CHECK_THAT(printed[0] == '\0', "printed: %s", printed);
}

Test(output, a_log_level_with_no_callback_prints)
{
    environment_set("SA2A_MISSPELT", "1");
    environment_set("SA2A_LOG_LEVEL", "warn");
    CHECK_HAS(printed_by(create_and_close), "SA2A_MISSPELT");
}
