/* A toy query engine: a scheduler (main.c), worker processes (worker.c) and a shuffle (query.c). */
#ifndef SHUFFLE_ENGINE_H
#define SHUFFLE_ENGINE_H

#include <sa2a/sa2a.h>

enum { N_WORKERS = 3, N_THREADS = 2, ROWS_PER_THREAD = 200000, TIMEOUT_MS = 60000 };

/* A query's number is its op id. The second never runs out of rows, so it has to be cancelled. */
enum { FINITE_QUERY, ENDLESS_QUERY, N_QUERIES };

/* What the scheduler and a worker say to each other, over a socket that keeps boundaries. */
typedef struct message {
    enum { ADDRESS, RUN, CANCEL, RESULT } type;
    int subject; /* a rank for ADDRESS, and otherwise a query */
    sa2a_status_t status;
    uint64_t n_rows, key_sum;
    size_t len;
    char bytes[16384]; /* an address, a reason to cancel, or an error's text */
} message_t;

_Noreturn void fail(const char *why);
sa2a_status_t check(sa2a_status_t status);
void message_send(int socket, const message_t *message);

/* False once the other end has closed. */
bool message_receive(int socket, message_t *message);

/* Serves the scheduler until it closes the socket. */
void worker_run(int rank, int scheduler);

/* Starts the threads that scan this worker's rows and send each to the owner of its key. */
sa2a_exchange_t *query_start(sa2a_comm_t *comm, int id);

int query_id(const sa2a_exchange_t *ex);

/* Takes one batch. False if there is none now. */
bool query_consume(sa2a_exchange_t *ex);

/* Frees a query whose exchange is complete or has failed. */
void query_end(sa2a_exchange_t *ex, message_t *result);

/* What the engine's allocator has given out and not had back. */
size_t query_bytes_in_use(void);

#endif
