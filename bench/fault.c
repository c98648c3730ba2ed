#include "fault.h"

#include "job.h"

#include <mpi.h>
#include <stdarg.h>
#include <stdio.h>

void fault_note(fault_t *fault, const char *format, ...)
{
    va_list args;

    if (fault->text[0] != '\0')
        return;
    va_start(args, format);
    vsnprintf(fault->text, sizeof(fault->text), format, args);
    va_end(args);
}

bool fault_none_in_job(const fault_t *fault, const char *method, bool explain)
{
    int witness = fault->text[0] != '\0' ? job_rank() : job_size();

    MPI_Allreduce(MPI_IN_PLACE, &witness, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
    if (explain && witness == job_rank())
        job_say("rank %d: %s: %s", witness, method, fault->text);
    return witness == job_size();
}
