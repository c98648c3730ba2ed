#include "launcher.h"

#include <stdlib.h>

static long first_that_is_set(const char *const *names, long otherwise)
{
    for (; *names; names++) {
        const char *value = getenv(*names);
        if (value)
            return strtol(value, NULL, 10);
    }
    return otherwise;
}

long launcher_rank(void)
{
    static const char *const names[] = {"PMIX_RANK", "PMI_RANK", "SLURM_PROCID", NULL};
    return first_that_is_set(names, 0);
}

long launcher_size(void)
{
    static const char *const names[] = {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS",
                                        NULL};
    return first_that_is_set(names, 1);
}
