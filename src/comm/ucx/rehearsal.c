#include "comm/ucx/rehearsal.h"

#include "comm/ucx/reserve.h"
#include "util/error.h"
#include "util/system.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <unistd.h>

/* A worker takes about ten and two more for each device, and an endpoint two for each lane. */
enum { WORKER_DESCRIPTORS = 48, ENDPOINT_DESCRIPTORS = 6 };

/* For UCX's libraries and first pools, and for what libc allocates on its behalf. */
#define WORKER_BYTES (32 * SA2A_MIB)

static sa2a_status_t try_descriptors(int wanted)
{
    int fds[WORKER_DESCRIPTORS];
    int n_open = pipe2(fds, O_CLOEXEC) == 0 ? 2 : 0;
    bool granted = n_open > 0;
    while (granted && n_open < wanted) {
        fds[n_open] = epoll_create1(EPOLL_CLOEXEC);
        granted = fds[n_open] >= 0;
        n_open += granted;
    }

    sa2a_status_t status = SA2A_OK;
    if (!granted)
        status = SA2A_FAIL_ERRNO(SA2A_ERR_SYSTEM, "UCX needs a pipe and %d descriptors", wanted);
    else if (epoll_ctl(fds[n_open - 1], EPOLL_CTL_ADD, fds[0], &(struct epoll_event){0}) != 0)
        status = SA2A_FAIL_ERRNO(SA2A_ERR_SYSTEM, "UCX needs epoll_ctl");
    while (n_open > 0)
        sa2a_close(&fds[--n_open]);
    return status;
}

static void *do_nothing(void *arg)
{
    return arg;
}

sa2a_status_t sa2a_ucx_rehearse_worker(void)
{
    pthread_t thread;
    int failure = pthread_create(&thread, NULL, do_nothing, NULL);
    if (failure != 0) {
        errno = failure;
        return SA2A_FAIL_ERRNO(SA2A_ERR_SYSTEM, "UCX needs a thread");
    }
    pthread_join(thread, NULL);
    sa2a_status_t status = sa2a_ucx_reserve_fill();
    if (status == SA2A_OK)
        status = sa2a_room_check(WORKER_BYTES, "starting UCX");
    return status == SA2A_OK ? try_descriptors(WORKER_DESCRIPTORS) : status;
}

sa2a_status_t sa2a_ucx_rehearse_endpoint(void)
{
    sa2a_status_t status = sa2a_ucx_reserve_check();
    return status == SA2A_OK ? try_descriptors(ENDPOINT_DESCRIPTORS) : status;
}
