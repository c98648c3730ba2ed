/* A PMIx whose launcher never answers. In the namespace "fence" it gives a job of two ranks, and
 * never ends a fence, whatever PMIX_TIMEOUT says. Its thread must have the host's signals blocked.
 */
#include <pmix.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* SIGUSR1 tells the test that the call has begun. */
pmix_status_t PMIx_Init(pmix_proc_t *proc, pmix_info_t info[], size_t ninfo)
{
    (void)proc, (void)info, (void)ninfo;
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    if (!sigismember(&blocked, SIGTERM))
        abort();
    const char *namespace = getenv("PMIX_NAMESPACE");
    if (namespace != NULL && strcmp(namespace, "fence") == 0)
        return PMIX_SUCCESS;
    kill(getpid(), SIGUSR1);
    for (;;)
        pause();
}

pmix_status_t PMIx_Get(const pmix_proc_t *proc, const char key[], const pmix_info_t info[],
                       size_t ninfo, pmix_value_t **val)
{
    (void)proc, (void)info, (void)ninfo;
    if (strcmp(key, PMIX_JOB_SIZE) != 0 || (*val = malloc(sizeof(**val))) == NULL)
        return PMIX_ERR_NOT_FOUND;
    **val = (pmix_value_t){.type = PMIX_UINT32, .data.uint32 = 2};
    return PMIX_SUCCESS;
}

static pmix_status_t succeed(void)
{
    return PMIX_SUCCESS;
}

static void unreached(void)
{
    abort();
}

/* These ignore their arguments, whose types differ between versions of PMIx. */
#define STAND_IN(name, body) \
    __typeof__(body) stand_in_##name __asm__(#name) __attribute__((alias(#body)))
STAND_IN(PMIx_Put, succeed);
STAND_IN(PMIx_Commit, succeed);
STAND_IN(PMIx_Fence_nb, succeed);
STAND_IN(PMIx_Finalize, succeed);
STAND_IN(PMIx_Error_string, unreached);
