/* ucc: the two steps of alltoallv, by UCC. MPI only introduces the ranks to each other. */
#include "exchange/methods/collective.h"

#ifdef BENCH_HAVE_UCC

#include <stdlib.h>
#include <ucc/api/ucc.h>

typedef struct state {
    collective_t collective;
    ucc_lib_h library;
    ucc_context_h context;
    ucc_team_h team;
    ucc_coll_req_h sizes; /* persistent: its arguments never change */
} state_t;

static void require(ucc_status_t status)
{
    if (status != UCC_OK)
        job_fail("UCC: %s", ucc_status_string(status));
}

/* It must not block: while UCC closes, a rank that waits here has yet to answer the others. */
static ucc_status_t gather(void *mine, void *all, size_t len, void *comm, void **request_p)
{
    MPI_Request *request = job_calloc(1, sizeof(MPI_Request));

    MPI_Iallgather(mine, (int)len, MPI_BYTE, all, (int)len, MPI_BYTE, *(MPI_Comm *)comm, request);
    *request_p = request;
    return UCC_OK;
}

static ucc_status_t gather_test(void *request)
{
    int done;

    MPI_Test(request, &done, MPI_STATUS_IGNORE);
    return done ? UCC_OK : UCC_INPROGRESS;
}

static ucc_status_t gather_free(void *request)
{
    free(request);
    return UCC_OK;
}

static void join(state_t *state)
{
    ucc_oob_coll_t oob = {.allgather = gather,
                          .req_test = gather_test,
                          .req_free = gather_free,
                          .coll_info = &state->collective.comm,
                          .n_oob_eps = (uint32_t)job_size(),
                          .oob_ep = (uint32_t)job_rank()};
    ucc_lib_params_t library = {.mask = UCC_LIB_PARAM_FIELD_THREAD_MODE,
                                .thread_mode = UCC_THREAD_SINGLE};
    ucc_context_params_t context = {.mask = UCC_CONTEXT_PARAM_FIELD_OOB, .oob = oob};
    ucc_team_params_t team = {.mask = UCC_TEAM_PARAM_FIELD_OOB, .oob = oob};
    ucc_lib_config_h library_config;
    ucc_context_config_h context_config;
    ucc_status_t status;

    require(ucc_lib_config_read(NULL, NULL, &library_config));
    require(ucc_init(&library, library_config, &state->library));
    ucc_lib_config_release(library_config);

    require(ucc_context_config_read(state->library, NULL, &context_config));
    require(ucc_context_create(state->library, &context, context_config, &state->context));
    ucc_context_config_release(context_config);

    require(ucc_team_create_post(&state->context, 1, &team, &state->team));
    while ((status = ucc_team_create_test(state->team)) == UCC_INPROGRESS)
        require(ucc_context_progress(state->context));
    require(status);
}

static void complete(const state_t *state, ucc_coll_req_h request)
{
    ucc_status_t status;

    require(ucc_collective_post(request));
    while ((status = ucc_collective_test(request)) == UCC_INPROGRESS)
        ucc_context_progress(state->context);
    require(status);
}

static ucc_coll_buffer_info_t sizes_of(const side_t *side)
{
    return (ucc_coll_buffer_info_t){side->counts, side->n_slots, UCC_DT_INT32,
                                    UCC_MEMORY_TYPE_HOST};
}

/* Without a flag for 64 bits, UCC reads these arrays as of 32, whatever their declared type. */
static ucc_coll_buffer_info_v_t messages_of(const side_t *side)
{
    return (ucc_coll_buffer_info_v_t){side->buffer.data, (void *)side->counts,
                                      (void *)side->offsets, UCC_DT_UINT64, UCC_MEMORY_TYPE_HOST};
}

static void exchange(collective_t *collective)
{
    const state_t *state = (const state_t *)collective;
    ucc_coll_req_h request;

    complete(state, state->sizes);
    collective_lay_out(&collective->receive);

    ucc_coll_args_t args = {.mask = UCC_COLL_ARGS_FIELD_FLAGS,
                            .coll_type = UCC_COLL_TYPE_ALLTOALLV,
                            .src.info_v = messages_of(&collective->send),
                            .dst.info_v = messages_of(&collective->receive),
                            .flags = UCC_COLL_ARGS_FLAG_CONTIG_SRC_BUFFER |
                                     UCC_COLL_ARGS_FLAG_CONTIG_DST_BUFFER};
    require(ucc_collective_init(&args, &request, state->team));
    complete(state, request);
    require(ucc_collective_finalize(request));
}

static void *open_ucc(const setting_t *setting)
{
    state_t *state = job_calloc(1, sizeof(*state));
    collective_t *collective = &state->collective;

    collective->exchange = exchange;
    MPI_Comm_dup(MPI_COMM_WORLD, &collective->comm);
    collective_init(collective, setting->work);
    join(state);

    ucc_coll_args_t args = {.mask = UCC_COLL_ARGS_FIELD_FLAGS,
                            .coll_type = UCC_COLL_TYPE_ALLTOALL,
                            .src.info = sizes_of(&collective->send),
                            .dst.info = sizes_of(&collective->receive),
                            .flags = UCC_COLL_ARGS_FLAG_PERSISTENT};
    require(ucc_collective_init(&args, &state->sizes, state->team));
    return state;
}

static void close_ucc(void *opaque)
{
    state_t *state = opaque;
    ucc_status_t status;

    require(ucc_collective_finalize(state->sizes));
    while ((status = ucc_team_destroy(state->team)) == UCC_INPROGRESS)
        continue;
    require(status);
    require(ucc_context_destroy(state->context));
    require(ucc_finalize(state->library));
    collective_close(state);
}

const method_ops_t ucc_ops = {.obstacle = method_packed_obstacle,
                              .open = open_ucc,
                              .run = collective_run,
                              .close = close_ucc};

const char *method_ucc_version(void)
{
    return ucc_get_version_string();
}

#else

static const char *obstacle(const setting_t *setting)
{
    (void)setting;
    return "sa2a-bench was built without UCC";
}

const method_ops_t ucc_ops = {.obstacle = obstacle};

const char *method_ucc_version(void)
{
    return NULL;
}

#endif
