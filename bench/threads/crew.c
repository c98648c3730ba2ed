#include "threads/crew.h"

#include "clock.h"
#include "payload.h"

#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/* Chunks are numbered across the threads: of T, thread t writes t, t + T, t + 2T ... */
typedef struct shift {
    crew_t *crew;
    sa2a_exchange_t *ex;
    size_t n_threads;
    atomic_size_t n_ready;
    uint64_t n_read[CREW_MAX_THREADS]; /* by the thread that wrote them */
} shift_t;

typedef struct worker {
    shift_t *shift;
    size_t index;
    pthread_t thread;
    double start_us, end_us;
    sa2a_error_t error; /* for the main thread to report, since only that one may call MPI */
} worker_t;

static sa2a_status_t write_share(const shift_t *shift, sa2a_writer_t *writer, uint64_t first)
{
    const crew_t crew = *shift->crew; /* a copy, which no call in the loop makes it read again */
    const size_t step = shift->n_threads;
    sa2a_status_t status = SA2A_OK;

    for (uint64_t i = first; i < crew.n_chunks && status == SA2A_OK; i += step) {
        void *data;

        status = sa2a_writer_reserve(writer, &i, sizeof(i), crew.len, &data);
        if (status == SA2A_OK) {
            payload_fill(data, crew.len, payload_seed(crew.round, i));
            status = sa2a_writer_commit(writer, crew.len);
        }
    }
    return status;
}

static void *work(void *opaque)
{
    worker_t *worker = opaque;
    shift_t *shift = worker->shift;
    sa2a_writer_t *writer;

    /* Threads that slept at a barrier would wake one after the other. */
    atomic_fetch_add(&shift->n_ready, 1);
    while (atomic_load(&shift->n_ready) < shift->n_threads)
        sched_yield();

    worker->start_us = clock_now_us();
    if (sa2a_writer_open(shift->ex, job_size() - 1, &writer) != SA2A_OK ||
        write_share(shift, writer, worker->index) != SA2A_OK ||
        sa2a_writer_close(writer) != SA2A_OK)
        worker->error = *sa2a_last_error();
    worker->end_us = clock_now_us();
    return NULL;
}

static double run_workers(shift_t *shift)
{
    worker_t *workers = job_calloc(shift->n_threads, sizeof(*workers));
    double start_us = HUGE_VAL;
    double end_us = 0;

    for (size_t i = 0; i < shift->n_threads; i++) {
        workers[i] = (worker_t){.shift = shift, .index = i};
        int error = pthread_create(&workers[i].thread, NULL, work, &workers[i]);
        if (error != 0)
            job_fail("cannot start thread %zu: %s", i, strerror(error));
    }
    for (size_t i = 0; i < shift->n_threads; i++) {
        pthread_join(workers[i].thread, NULL);
        if (workers[i].error.status != SA2A_OK)
            job_fail("%s", workers[i].error.text);
        start_us = fmin(start_us, workers[i].start_us);
        end_us = fmax(end_us, workers[i].end_us);
    }
    free(workers);
    return end_us - start_us;
}

static void check_chunk(void *opaque, const sa2a_chunk_t *chunk)
{
    shift_t *shift = opaque;
    crew_t *crew = shift->crew;
    uint64_t number = library_meta_word(chunk);

    if (number >= crew->n_chunks ||
        number / shift->n_threads != shift->n_read[number % shift->n_threads]++)
        fault_note(&crew->fault, "a thread's chunks are out of order");
    else if (chunk->len != crew->len ||
             !payload_matches(chunk->data, chunk->len, payload_seed(crew->round, number)))
        fault_note(&crew->fault, "a chunk has the wrong bytes");
}

double crew_time(crew_t *crew, size_t n_threads)
{
    int last = job_size() - 1;
    shift_t shift = {.crew = crew, .n_threads = n_threads};
    uint64_t n_read = 0;

    shift.ex = library_begin_exchange(crew->comm, job_rank() == 0 ? last : LIBRARY_NOBODY,
                                      job_rank() == last ? 0 : LIBRARY_NOBODY);
    library_barrier(crew->comm);
    double elapsed_us = job_rank() == 0 ? run_workers(&shift) : 0;
    library_require(sa2a_insert_finished(shift.ex));
    library_barrier(crew->comm);

    library_drain(shift.ex, check_chunk, &shift);
    library_end_exchange(shift.ex);
    for (size_t i = 0; i < n_threads; i++)
        n_read += shift.n_read[i];
    if (job_rank() == last && n_read != crew->n_chunks)
        fault_note(&crew->fault, "a chunk is missing");
    crew->round++;
    return job_max(elapsed_us);
}
