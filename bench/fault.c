#include "fault.h"

#include "job.h"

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
    int witness = job_lowest_rank_where(fault->text[0] != '\0');

    if (explain && witness == job_rank())
        job_say("rank %d: %s: %s", witness, method, fault->text);
    return witness == job_size();
}
