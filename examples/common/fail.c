/* A failing rank unwinds nothing, since cancelling its exchanges would set off more failures that
 * hide the first. It sends its line to rank 0, which prints the first that it gets and exits. The
 * others then find rank 0 gone, or are ended by the launcher, and leave in silence. */
#include "fail.h"

#include "launcher.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    EXIT_USAGE = 2,
    MAX_LINE = 1024,
    PATIENCE_S = 10 /* after which a rank gives up on rank 0 and speaks for itself */
};

/* Rank r reports on op id `report_ops + r`, far above those of the programs. */
static const uint64_t report_ops = UINT64_C(1) << 63;

int fail_timeout_ms = SA2A_FOREVER;

static sa2a_comm_t *watched;
static sa2a_exchange_t **reports; /* on rank 0, by source */

static _Noreturn void print_and_exit(int exit_status, char *line)
{
    /* A file's name or content may be quoted, and must not break the line. */
    for (char *c = line; *c; c++)
        *c = iscntrl((unsigned char)*c) ? '?' : *c;
    /* Never unlocked: a second thread that fails waits here for the exit. */
    flockfile(stderr);
    fprintf(stderr, "%s: %s%s\n", program_invocation_short_name, line,
            exit_status == EXIT_USAGE ? " (see --help)" : "");
    _exit(exit_status);
}

/* A report is one chunk of text for a failure, and no chunk for success. */
static sa2a_status_t send_report(const char *line, int timeout_ms)
{
    const int root = 0;
    sa2a_exchange_params_t params = {.struct_size = sizeof(params),
                                     .op_id = report_ops + (uint64_t)sa2a_comm_rank(watched),
                                     .dsts = &root,
                                     .n_dsts = 1};
    sa2a_exchange_t *ex = NULL;
    sa2a_status_t status = sa2a_exchange_create(watched, &params, &ex);
    if (status == SA2A_OK && line)
        status = sa2a_insert(ex, root, NULL, 0, line, strlen(line));
    if (status == SA2A_OK)
        status = sa2a_insert_finished(ex);
    if (status == SA2A_OK)
        status = sa2a_wait(ex, timeout_ms);
    sa2a_exchange_destroy(ex);
    return status;
}

/* Creates the exchange on which `rank` reports. */
static sa2a_status_t expect_report(int rank, sa2a_done_fn done, sa2a_exchange_t **ex_p)
{
    sa2a_exchange_params_t params = {.struct_size = sizeof(params),
                                     .op_id = report_ops + (uint64_t)rank,
                                     .srcs = &rank,
                                     .n_srcs = 1,
                                     .done = done};
    sa2a_status_t status = sa2a_exchange_create(watched, &params, ex_p);
    return status == SA2A_OK ? sa2a_insert_finished(*ex_p) : status;
}

/* Returns whether rank 0 has exited. It never reports, so only that ends a wait for its report. */
static bool leave_to_root(const char *line)
{
    sa2a_exchange_t *ex = NULL;
    if (send_report(line, PATIENCE_S * 1000) == SA2A_OK && expect_report(0, NULL, &ex) == SA2A_OK)
        sa2a_wait(ex, PATIENCE_S * 1000);
    return sa2a_comm_peer_status(watched, 0, NULL) != SA2A_OK;
}

__attribute__((format(printf, 2, 0))) static _Noreturn void
end_job(int exit_status, const char *format, va_list args)
{
    char line[MAX_LINE];
    vsnprintf(line, sizeof(line), format, args);
    if (watched && sa2a_comm_rank(watched) != 0 && leave_to_root(line))
        _exit(exit_status);
    /* With no way to ask yet, expect that rank 0 has met the same fault and will end the job. */
    if (!watched && launcher_rank() != 0)
        sleep(PATIENCE_S);
    print_and_exit(exit_status, line);
}

void fail(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    end_job(EXIT_FAILURE, format, args);
}

void fail_usage(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    end_job(EXIT_USAGE, format, args);
}

void *must_allocate(size_t count, size_t size)
{
    void *memory = calloc(count ? count : 1, size);
    if (!memory)
        fail("out of memory");
    return memory;
}

void *must_resize(void *memory, size_t count, size_t size)
{
    memory = reallocarray(memory, count ? count : 1, size);
    if (!memory)
        fail("out of memory");
    return memory;
}

/* As a callback, this also interrupts a rank 0 that is waiting for the very rank that failed. */
static void on_report(sa2a_exchange_t *ex, sa2a_status_t status, void *user)
{
    (void)status; /* extracting gives it too, with its text */
    (void)user;
    sa2a_batch_t *batch = NULL;
    while (check(sa2a_extract(ex, SA2A_ANY_SOURCE, 0, &batch)) == SA2A_OK) {
        sa2a_chunk_t chunk;
        if (check(sa2a_batch_next(batch, &chunk)) == SA2A_OK)
            fail("%.*s", (int)chunk.len, (const char *)chunk.data);
        sa2a_batch_release(batch);
    }
}

void fail_watch_begin(sa2a_comm_t *comm)
{
    watched = comm;
    if (sa2a_comm_rank(comm) != 0)
        return;
    reports = must_allocate((size_t)sa2a_comm_size(comm), sizeof(sa2a_exchange_t *));
    for (int rank = 1; rank < sa2a_comm_size(comm); rank++)
        check(expect_report(rank, on_report, &reports[rank]));
}

void fail_watch_end(void)
{
    if (sa2a_comm_rank(watched) != 0) {
        in_time(send_report(NULL, fail_timeout_ms));
        return;
    }
    for (int rank = 1; rank < sa2a_comm_size(watched); rank++) {
        in_time(sa2a_wait(reports[rank], fail_timeout_ms));
        sa2a_exchange_destroy(reports[rank]);
    }
    free(reports);
}
