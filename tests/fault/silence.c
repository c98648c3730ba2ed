/* An MPI may have loaded UCX first, and then UCX prints its warnings. sa2a must cause none. */
#include "fault/rig/job.h"
#include "fault/rig/pair.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static void create_after_ucx(const void *arg)
{
    (void)arg;
    int log = memfd_create("log", MFD_CLOEXEC);
    CHECK_EQ(dup2(log, STDOUT_FILENO), STDOUT_FILENO);
    CHECK_THAT(dlopen("libucp.so.0", RTLD_NOW) != NULL, "%s", dlerror());

    pair_t pair;
    CHECK_OK(pair_open(&pair));
    pair_close(&pair);

    char text[1024] = "";
    CHECK(fflush(NULL) == 0 && pread(log, text, sizeof(text) - 1, 0) >= 0);
    CHECK_THAT(strstr(text, "configuration") == NULL, "%s", text);
}

Test(silence, a_ucx_that_the_host_loaded_does_not_complain_of_settings)
{
    job_run_alone(create_after_ucx, NULL);
}
