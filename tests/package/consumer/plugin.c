#include "plugin.h"

#include <sa2a/sa2a.h>
#include <stdio.h>

int plugin_run(void)
{
    sa2a_comm_t *comm;
    if (sa2a_comm_create_loopback(NULL, 1, &comm) != SA2A_OK) {
        fprintf(stderr, "%s\n", sa2a_last_error()->text);
        return 1;
    }
    printf("sa2a %s on %s\n", sa2a_version(), sa2a_comm_transport(comm));
    return sa2a_comm_close(comm, SA2A_FOREVER) != SA2A_OK;
}
