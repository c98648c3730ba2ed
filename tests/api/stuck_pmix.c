/* A PMIx whose launcher never answers. Its thread must have the host's signals blocked. */
#include <pmix.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

/* SIGUSR1 tells the test that the call has begun. */
pmix_status_t PMIx_Init(pmix_proc_t *proc, pmix_info_t info[], size_t ninfo)
{
    (void)proc, (void)info, (void)ninfo;
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    if (!sigismember(&blocked, SIGTERM))
        abort();
    kill(getpid(), SIGUSR1);
    for (;;)
        pause();
}

static void unreached(void)
{
    abort();
}

/* The library binds these too, but cannot call them before PMIx_Init() returns. */
#define UNREACHED(name) \
    void unreached_##name(void) __asm__(#name) __attribute__((alias("unreached")))
UNREACHED(PMIx_Finalize);
UNREACHED(PMIx_Put);
UNREACHED(PMIx_Commit);
UNREACHED(PMIx_Fence);
UNREACHED(PMIx_Get);
UNREACHED(PMIx_Error_string);
