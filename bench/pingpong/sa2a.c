/* sa2a and sa2a-copy: each rank of the job is one end of the exchange. */
#include "pingpong/carrier.h"
#include "pingpong/end.h"

#include <stdlib.h>

static sa2a_comm_t *open_comm(const pingpong_options_t *options)
{
    const sa2a_setting_t rdma[] = {{"SA2A_VERBS_DEVICE", options->rdma_device},
                                   {"SA2A_VERBS_PORT", options->rdma_port},
                                   {"SA2A_VERBS_GID_INDEX", options->rdma_gid_index}};
    sa2a_comm_params_t params = {.settings = rdma, .n_settings = sizeof(rdma) / sizeof(rdma[0])};

    return library_open(params, options->memory.kind);
}

static void *open_in_place(tally_t *tally, size_t len, size_t window)
{
    pingpong_end_t *end = job_calloc(1, sizeof(*end));

    (void)len;
    (void)window;
    end_open_in_place(end, tally, open_comm(tally->options));
    return end;
}

static void *open_copying(tally_t *tally, size_t len, size_t window)
{
    pingpong_end_t *end = job_calloc(1, sizeof(*end));

    (void)window;
    end_open_copying(end, tally, open_comm(tally->options), len);
    return end;
}

static void pause_exchange(void *opaque)
{
    const pingpong_end_t *end = opaque;

    library_barrier(end->comm);
}

static traffic_t close_exchange(void *opaque)
{
    pingpong_end_t *end = opaque;

    end_finish(end);
    end_drain(end);

    traffic_t traffic = traffic_survey(end->comm);
    end_close(end);
    free(end);
    return traffic;
}

const carrier_t carrier_sa2a = {.name = "sa2a",
                                .open = open_in_place,
                                .send = end_send,
                                .receive = end_receive,
                                .pause = pause_exchange,
                                .close = close_exchange};
const carrier_t carrier_sa2a_copy = {.name = "sa2a-copy",
                                     .open = open_copying,
                                     .send = end_send,
                                     .receive = end_receive,
                                     .pause = pause_exchange,
                                     .close = close_exchange};
