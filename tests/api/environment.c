#include "api/environment.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool steers_the_library(const char *entry)
{
    const char *const prefixes[] = {"SA2A_", "PMI", "SLURM_", "OMPI_", "RANK=", "WORLD_SIZE="};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        if (strncmp(entry, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    }
    return false;
}

void environment_clear(void)
{
    char **kept = environ;
    for (char **entry = environ; *entry != NULL; entry++) {
        if (!steers_the_library(*entry))
            *kept++ = *entry;
    }
    *kept = NULL;
}

void environment_set(const char *name, const char *value)
{
    CHECK_EQ(setenv(name, value, 1), 0);
}

sa2a_status_t environment_try(const sa2a_comm_params_t *params)
{
    sa2a_comm_t *comm = NULL;
    sa2a_status_t status = sa2a_comm_create_loopback(params, 1, &comm);
    CHECK((status == SA2A_OK) == (comm != NULL));
    if (comm != NULL)
        CHECK_OK(sa2a_comm_close(comm, PATIENCE));
    return status;
}
