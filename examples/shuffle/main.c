/* The scheduler. It starts the workers, hands out their addresses, runs two queries side by side,
 * cancels one of them on a single worker, and checks what every worker reports. */
#include "engine.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define REASON "the user closed the notebook"

static int workers[N_WORKERS]; /* sockets */

void fail(const char *why)
{
    fprintf(stderr, "shuffle: %s\n", why);
    _exit(EXIT_FAILURE);
}

sa2a_status_t check(sa2a_status_t status)
{
    if (status != SA2A_OK && status != SA2A_END)
        fail(sa2a_last_error()->text);
    return status;
}

void message_send(int socket, const message_t *message)
{
    if (send(socket, message, sizeof(*message), MSG_NOSIGNAL) < 0)
        fail("a process has gone");
}

bool message_receive(int socket, message_t *message)
{
    return recv(socket, message, sizeof(*message), 0) == sizeof(*message);
}

/* A forked child cannot use its parent's communicator, so the scheduler has none. */
static void start_worker(int rank)
{
    int ends[2];
    pid_t pid = socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) == 0 ? fork() : -1;
    if (pid < 0)
        fail("cannot start a worker");
    workers[rank] = ends[0];
    if (pid == 0) {
        for (int i = 0; i <= rank; i++)
            close(workers[i]);
        worker_run(rank, ends[1]);
        exit(EXIT_SUCCESS);
    }
    close(ends[1]);
}

static void broadcast(const message_t *message)
{
    for (int rank = 0; rank < N_WORKERS; rank++)
        message_send(workers[rank], message);
}

static void hear_from(int rank, message_t *message)
{
    if (!message_receive(workers[rank], message))
        fail("a worker has gone");
}

/* Returns the number of rows in the finite query, whose keys are 0, 1, 2 and so on. */
static uint64_t check_results(void)
{
    const uint64_t expected = (uint64_t)N_WORKERS * N_THREADS * ROWS_PER_THREAD;
    uint64_t n_rows = 0;
    uint64_t key_sum = 0;
    for (int i = 0; i < N_WORKERS * N_QUERIES; i++) {
        message_t result;
        hear_from(i / N_QUERIES, &result);
        if (result.subject == FINITE_QUERY && result.status == SA2A_OK) {
            n_rows += result.n_rows;
            key_sum += result.key_sum;
        } else if (result.subject == FINITE_QUERY || result.status != SA2A_ERR_CANCELLED ||
                   strstr(result.bytes, REASON) == NULL) {
            fail(result.status == SA2A_OK ? "the cancelled query looks whole" : result.bytes);
        }
    }
    if (n_rows != expected || key_sum != expected * (expected - 1) / 2)
        fail("rows were lost or repeated");
    return n_rows;
}

int main(void)
{
    for (int rank = 0; rank < N_WORKERS; rank++)
        start_worker(rank);

    /* Work may start before the addresses are known: traffic waits for them. */
    broadcast(&(message_t){.type = RUN, .subject = FINITE_QUERY});
    broadcast(&(message_t){.type = RUN, .subject = ENDLESS_QUERY});
    for (int rank = 0; rank < N_WORKERS; rank++) {
        message_t address;
        hear_from(rank, &address);
        broadcast(&address);
    }
    /* The other workers hear of it, with the reason, from sa2a. */
    message_send(workers[0],
                 &(message_t){.type = CANCEL, .subject = ENDLESS_QUERY, .bytes = REASON});
    uint64_t n_rows = check_results();

    for (int rank = 0; rank < N_WORKERS; rank++)
        close(workers[rank]);
    for (int status; wait(&status) > 0;) {
        if (status != 0)
            fail("a worker has failed");
    }
    printf("shuffle: %llu rows reached their owners, and all %d workers saw the cancellation\n",
           (unsigned long long)n_rows, N_WORKERS);
    return EXIT_SUCCESS;
}
