/* A device pool at its limit, whose room is in a release that waits in a parked ring. */
#include "cuda/mock/mock.h"
#include "cuda/ring.h"
#include "limits/neighbours.h"

/* Few rings are never parked. */
enum { N_RANKS = 8 };

typedef struct scene {
    sa2a_comm_t *comms[N_RANKS];
    sa2a_exchange_t *out, *in;
    sa2a_stream_t stream;
    sa2a_buffer_t *kept; /* the half of the pool that is not lent */
    sa2a_cuda_chunk_t chunk;
} scene_t;

static void fill_pool_and_release_quietly(scene_t *scene)
{
    sa2a_comm_t **comms = scene->comms;
    const sa2a_setting_t never_idle = {"SA2A_IDLE_TRIM_MS", "3600000"}; /* fading polls all rings */
    neighbours_open((sa2a_comm_params_t){.cuda = &gpu_params,
                                         .share = SA2A_ON,
                                         .transport = SA2A_TRANSPORT_TCP,
                                         .cuda_memory_limit = 4 * MIB,
                                         .settings = &never_idle,
                                         .n_settings = 1},
                    N_RANKS, comms);
    for (int peer = 1; peer < N_RANKS; peer++)
        neighbours_exchange(comms, peer, 8);
    sa2a_exchange_params_t params = {sizeof(params), 9, .dsts = &(int){1}, .n_dsts = 1};
    CHECK_OK(sa2a_exchange_create(comms[0], &params, &scene->out));
    params = (sa2a_exchange_params_t){sizeof(params), 9, .srcs = &(int){0}, .n_srcs = 1};
    CHECK_OK(sa2a_exchange_create(comms[1], &params, &scene->in));

    sa2a_batch_t *batch;
    scene->stream = gpu_stream_create(MOCK_GPU);
    CHECK_OK(sa2a_cuda_buffer_alloc(comms[0], SA2A_MEMORY_DEVICE, 2 * MIB, &scene->kept));
    scene->chunk = (sa2a_cuda_chunk_t){.data = sa2a_buffer_data(scene->kept), .len = 2 * MIB};
    CHECK_OK(sa2a_cuda_insert(scene->out, 1, &scene->chunk, 1, scene->stream));
    AWAIT(sa2a_comm_progress(comms[0]) == SA2A_OK &&
          sa2a_extract(scene->in, 0, 0, &batch) == SA2A_OK);
    for (int i = 0; i < 40000; i++)
        CHECK_OK(sa2a_comm_progress(comms[0]));
    CHECK_EQ(counters_of(comms[0]).device_used_bytes, 4 * MIB);
    sa2a_batch_release(batch);
}

static void end(scene_t *scene)
{
    gpu_allow_waits();
    sa2a_exchange_destroy(scene->out);
    sa2a_exchange_destroy(scene->in);
    gpu_stream_destroy(scene->stream);
    sa2a_buffer_release(scene->kept);
    neighbours_close(N_RANKS, scene->comms);
    gpu_check_leaks();
}

Test(quiet, a_buffer_gets_the_room_that_a_quiet_peer_has_released)
{
    scene_t scene;
    sa2a_buffer_t *buffer;
    fill_pool_and_release_quietly(&scene);
    CHECK_OK(sa2a_cuda_buffer_alloc(scene.comms[0], SA2A_MEMORY_DEVICE, 2 * MIB, &buffer));
    sa2a_buffer_release(buffer);
    end(&scene);
}

Test(quiet, an_insert_by_copy_gets_the_room_that_a_quiet_peer_has_released)
{
    scene_t scene;
    fill_pool_and_release_quietly(&scene);
    CHECK_OK(sa2a_cuda_insert(scene.out, 1, &scene.chunk, 1, scene.stream));
    end(&scene);
}
