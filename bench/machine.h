/* Where the job runs, and with what: the facts without which a timing means little. */
#ifndef BENCH_MACHINE_H
#define BENCH_MACHINE_H

#include "row.h"

#include <mpi.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct machine {
    int n_hosts;
    bool oversubscribed; /* some host has more ranks than they have CPUs between them */
    char *binding;       /* at rank 0: each rank's CPUs, as in "0-1 2-3" */
    char mpi_version[MPI_MAX_LIBRARY_VERSION_STRING];
} machine_t;

/* Collective. */
void machine_survey(machine_t *machine);

/* The facts as fields of a row, and as lines above a table. For rank 0 only. */
void machine_add_fields(row_t *row, const machine_t *machine);
void machine_print(const machine_t *machine);

void machine_free(machine_t *machine);

/* Collective. The most that any rank has had resident so far. */
uint64_t machine_peak_resident_bytes(void);

#endif
