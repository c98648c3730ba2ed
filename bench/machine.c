#include "machine.h"

#include "job.h"

#include <sa2a/sa2a.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#ifdef __clang__
#define COMPILER __VERSION__
#else
#define COMPILER "GCC " __VERSION__
#endif

/* As in "0-3,8". The set is empty where the system would not tell. */
static void print_cpus(FILE *out, const cpu_set_t *cpus)
{
    const char *separator = "";

    if (CPU_COUNT(cpus) == 0)
        fputs("unknown", out);
    for (size_t cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, cpus))
            continue;
        size_t first = cpu;
        while (cpu + 1 < CPU_SETSIZE && CPU_ISSET(cpu + 1, cpus))
            cpu++;
        fprintf(out, "%s%zu", separator, first);
        if (cpu > first)
            fprintf(out, "-%zu", cpu);
        separator = ",";
    }
}

static char *gather_binding(const cpu_set_t *mine)
{
    int n_gathered = job_rank() == 0 ? job_size() : 0;
    cpu_set_t *all = job_calloc((size_t)n_gathered, sizeof(*all));
    char *text = NULL;
    size_t len;

    MPI_Gather(mine, sizeof(*mine), MPI_BYTE, all, sizeof(*mine), MPI_BYTE, 0, MPI_COMM_WORLD);
    FILE *out = open_memstream(&text, &len);
    for (int rank = 0; out != NULL && rank < n_gathered; rank++) {
        fputs(rank > 0 ? " " : "", out);
        print_cpus(out, &all[rank]);
    }
    if (out == NULL || fclose(out) != 0)
        job_fail("cannot allocate the list of CPUs");
    free(all);
    return text;
}

static void survey_hosts(machine_t *machine, const cpu_set_t *mine)
{
    MPI_Comm host;
    cpu_set_t cpus;
    int host_rank;
    int host_size;

    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_rank(host, &host_rank);
    MPI_Comm_size(host, &host_size);
    MPI_Allreduce(mine, &cpus, sizeof(cpus), MPI_BYTE, MPI_BOR, host);
    MPI_Comm_free(&host);

    int leads = host_rank == 0;
    MPI_Allreduce(&leads, &machine->n_hosts, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    bool crowded = CPU_COUNT(&cpus) > 0 && CPU_COUNT(&cpus) < host_size;
    MPI_Allreduce(&crowded, &machine->oversubscribed, 1, MPI_C_BOOL, MPI_LOR, MPI_COMM_WORLD);
}

/* Keeps the name and the number, which lead a whole paragraph in some libraries. */
static void get_mpi_version(char *version)
{
    int len;

    MPI_Get_library_version(version, &len);
    version[strcspn(version, ",\n")] = '\0';
    for (char *tab = strchr(version, '\t'); tab != NULL; tab = strchr(tab, '\t'))
        *tab = ' ';
}

void machine_survey(machine_t *machine)
{
    cpu_set_t mine;

    if (sched_getaffinity(0, sizeof(mine), &mine) != 0)
        CPU_ZERO(&mine);
    survey_hosts(machine, &mine);
    machine->binding = gather_binding(&mine);
    get_mpi_version(machine->mpi_version);
}

void machine_add_fields(row_t *row, const machine_t *machine)
{
    row_count(row, "ranks", (uint64_t)job_size());
    row_count(row, "hosts", (uint64_t)machine->n_hosts);
    row_text(row, "cpus", machine->binding);
    row_flag(row, "oversubscribed", machine->oversubscribed);
    row_text(row, "sa2a_version", sa2a_version());
    row_text(row, "mpi_version", machine->mpi_version);
    row_text(row, "compiler", COMPILER);
}

void machine_print(const machine_t *machine)
{
    printf("Ranks:    %d on %d host%s\n", job_size(), machine->n_hosts,
           machine->n_hosts == 1 ? "" : "s");
    printf("CPUs:     %s (by rank)%s\n", machine->binding,
           machine->oversubscribed ? "; more ranks than CPUs, so these times mean little" : "");
    printf("Versions: sa2a %s, %s, %s\n", sa2a_version(), machine->mpi_version, COMPILER);
}

void machine_free(machine_t *machine)
{
    free(machine->binding);
}

uint64_t machine_peak_resident_bytes(void)
{
    struct rusage usage = {0};

    getrusage(RUSAGE_SELF, &usage);
    uint64_t bytes = (uint64_t)usage.ru_maxrss * 1024;
    MPI_Allreduce(MPI_IN_PLACE, &bytes, 1, MPI_UINT64_T, MPI_MAX, MPI_COMM_WORLD);
    return bytes;
}
