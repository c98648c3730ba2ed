/* sa2a-plan: one plan for all rounds. An edge's chunks are packed into its message. */
#include "exchange/method.h"
#include "exchange/packed.h"

#include <sa2a/plan.h>
#include <stdlib.h>

/* A message of this length is worth sending before the next is written, as the MPI methods do. */
enum { SEND_EARLY_BYTES = 4 << 10 };

typedef struct state {
    sa2a_comm_t *comm;
    sa2a_plan_t *plan;
} state_t;

static const char *obstacle(const setting_t *setting)
{
    return setting->memory->kind != SA2A_MEMORY_HOST ? "a plan's messages are in host memory"
                                                     : NULL;
}

static void replan(void *opaque, const setting_t *setting)
{
    const workload_t *work = setting->work;
    state_t *state = opaque;
    size_t *lens = job_calloc(work->out.count, sizeof(*lens));

    for (size_t i = 0; i < work->out.count; i++)
        lens[i] = work->out.edges[i].packed_bytes;
    sa2a_plan_params_t params = {.struct_size = sizeof(params),
                                 .dsts = work->out.peers,
                                 .lens = lens,
                                 .n_dsts = work->out.count,
                                 .srcs = work->in.peers,
                                 .n_srcs = work->in.count};
    sa2a_plan_destroy(state->plan);
    library_require(sa2a_plan_create(state->comm, &params, &state->plan));
    library_require(sa2a_plan_wait(state->plan, SA2A_FOREVER));
    free(lens);
}

static void *open_plan(const setting_t *setting)
{
    state_t *state = job_calloc(1, sizeof(*state));

    state->comm = library_open((sa2a_comm_params_t){0}, SA2A_MEMORY_HOST);
    replan(state, setting);
    return state;
}

static void run(void *opaque, round_t *round)
{
    sa2a_plan_t *plan = ((const state_t *)opaque)->plan;
    const edge_list_t *out = &round->work->out;

    for (const edge_t *edge = out->edges; edge < out->edges + out->count; edge++) {
        void *data;

        library_require(sa2a_plan_reserve(plan, edge->peer, edge->packed_bytes, &data));
        packed_write(round, edge, data);
        if (edge->packed_bytes >= SEND_EARLY_BYTES)
            library_require(sa2a_plan_send(plan, edge->peer));
    }
    library_require(sa2a_plan_start(plan));
    for (size_t i = 0; i < round->work->in.count; i++) {
        sa2a_plan_message_t message;

        library_require(sa2a_plan_read(plan, SA2A_ANY_SOURCE, SA2A_FOREVER, &message));
        packed_read(round, message.src, message.data, message.len);
    }
    library_require(sa2a_plan_wait(plan, SA2A_FOREVER));
}

static traffic_t traffic(void *state)
{
    return traffic_survey(((const state_t *)state)->comm);
}

static void close_plan(void *opaque)
{
    state_t *state = opaque;

    sa2a_plan_destroy(state->plan);
    library_close(state->comm);
    free(state);
}

const method_ops_t sa2a_plan_ops = {.obstacle = obstacle,
                                    .open = open_plan,
                                    .run = run,
                                    .replan = replan,
                                    .traffic = traffic,
                                    .close = close_plan};
