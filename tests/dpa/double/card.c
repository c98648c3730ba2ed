/* The thread that plays the card: it moves requests, and gives the DPA its turns. */
#include "dpa/double/state.h"
#include "support/timing.h"

#include <sys/eventfd.h>

/* The watchdog counts calls, not time, so that a busy machine cannot set it off. */
enum { WATCHDOG_CALLS = 20000 };

static _Thread_local struct doca_dpa *running;

void double_enter_device(struct doca_dpa *dpa)
{
    running = dpa;
    dpa->n_calls = 0;
    dpa->selected = dpa;
    dpa->ended = dpa->refreshed = false;
}

void double_leave_device(void)
{
    double_require(!double_window_is_dirty(&running->window), "stores that were not written back");
    running = NULL;
}

void double_moment(void)
{
    void (*act)(void) = the_double.at_each_moment;
    if (act != NULL)
        act();
}

struct doca_dpa *double_device_call(void)
{
    CHECK_THAT(running != NULL, "the double objects to a device call from the host");
    double_require(!running->ended, "a call after the end of a turn");
    double_require(++running->n_calls < WATCHDOG_CALLS, "an overrun of the watchdog");
    double_moment();
    return running;
}

/* Only a completion that comes after the request for a notification gives one, and only once. */
void double_complete(struct doca_dpa_completion *queue, completion_t completion)
{
    if (double_require(queue->n_raised - queue->n_acked < queue->depth, "a full completion queue"))
        queue->queue[queue->n_raised++ % MAX_COMPLETIONS] = completion;
    queue->thread->triggered |= queue->armed;
    queue->armed = false;
}

static bool give_turn(struct doca_dpa *dpa)
{
    struct doca_dpa_thread *thread = double_part(dpa, THREAD);
    if (thread == NULL || !thread->triggered || !thread->runnable || the_double.crashed)
        return false;
    thread->triggered = false;
    the_double.n_turns++;
    double_enter_device(dpa);
    thread->function(thread->argument);
    double_require(dpa->ended, "a turn that neither reschedules nor finishes");
    double_leave_device();
    return true;
}

void *double_card_main(void *context)
{
    struct doca_dpa *dpa = context;
    struct pollfd fds[1 + 2 * MAX_CONNECTIONS] = {{dpa->kick, POLLIN}};
    double_lock();
    while (!dpa->stopping) {
        struct doca_rdma *rdma = double_part(dpa, RDMA);
        bool worked = false;
        nfds_t n_fds = 1;
        for (size_t id = 0; rdma != NULL && id < MAX_CONNECTIONS; id++) {
            if (rdma->connections[id].connected) {
                worked |= double_wire_run(&rdma->connections[id], &fds[n_fds]);
                n_fds += 2;
            }
        }
        worked |= give_turn(dpa);
        dpa->n_rests += !worked;
        double_unlock();

        eventfd_t count;
        if (poll(fds, n_fds, worked ? 0 : -1) > 0 && fds[0].revents != 0)
            eventfd_read(dpa->kick, &count);
        double_lock();
    }
    double_unlock();
    return NULL;
}

void double_kick(struct doca_dpa *dpa)
{
    eventfd_write(dpa->root->kick, 1);
}

void double_settle(struct doca_dpa *dpa)
{
    dpa = dpa->root;
    double_lock();
    unsigned before = dpa->n_rests;
    double_kick(dpa);
    double_unlock();
    AWAIT(dpa->n_rests != before);
}
