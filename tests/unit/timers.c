/* The engine's timers, where only the user's event loop can run them. */
#include "api/handles.h"
#include "support/world.h"

#include <poll.h>

static bool has_run;

static void note_run(sa2a_task_t *task)
{
    (void)task;
    has_run = true;
}

static void serve(sa2a_comm_t *comm)
{
    CHECK_STATUS(sa2a_comm_next_ready(comm, 0, &(sa2a_exchange_t *){NULL}, &(uint32_t){0}),
                 SA2A_TIMEOUT);
}

WORLD_TEST(timers, one_that_is_due_wakes_an_event_loop_with_no_thread, .n_ranks = 1,
           .params.progress = SA2A_PROGRESS_CALLER)
{
    struct pollfd watched = {.events = POLLIN};
    CHECK_OK(sa2a_comm_fd(self->comm, &watched.fd));
    sa2a_engine_t *engine = self->comm->engine;
    sa2a_timer_t timer;
    sa2a_task_init(&timer.task, note_run);
    sa2a_engine_enter(engine);
    sa2a_engine_start_timer(engine, &timer, 50 * SA2A_NS_PER_MS);
    sa2a_engine_leave(engine);

    while (!has_run) {
        CHECK_EQ(poll(&watched, 1, PATIENCE), 1);
        serve(self->comm);
    }
    serve(self->comm);
    CHECK_EQ(poll(&watched, 1, 0), 0);
}
