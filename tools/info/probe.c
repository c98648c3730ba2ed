/* A probe makes two ranks in this process, sends one chunk between them, and compares it. A probe
 * names the settings that it is about, and leaves the rest to the environment. */
#include "probe.h"

#include <dirent.h>
#include <sa2a/cuda.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CHUNK_BYTES = 16 << 10, TIMEOUT_MS = 20000, MAX_GPUS = 64 };
enum { SENDER, RECEIVER, N_RANKS };

typedef struct probe {
    sa2a_comm_params_t params;
    bool in_process; /* loopback ranks, with no transport */
    bool must_share;
} probe_t;

typedef struct trial {
    sa2a_comm_t *comms[N_RANKS];
    sa2a_exchange_t *exchanges[N_RANKS];
    sa2a_batch_t *batch;
    sa2a_error_t error;
} trial_t;

static bool succeeds(trial_t *trial, sa2a_status_t status)
{
    if (status != SA2A_OK)
        trial->error = *sa2a_last_error();
    return status == SA2A_OK;
}

static bool holds(trial_t *trial, bool condition, const char *otherwise)
{
    if (!condition) {
        trial->error.status = SA2A_ERR_SYSTEM;
        snprintf(trial->error.text, sizeof(trial->error.text), "%s", otherwise);
    }
    return condition;
}

static bool join(trial_t *trial, const probe_t *probe)
{
    sa2a_comm_params_t params = probe->params;
    params.struct_size = sizeof(params);
    if (params.progress == SA2A_PROGRESS_UNSET)
        params.progress = SA2A_PROGRESS_THREAD;
    if (probe->in_process)
        return succeeds(trial, sa2a_comm_create_loopback(&params, N_RANKS, trial->comms));

    params.bootstrap = SA2A_BOOTSTRAP_MANUAL;
    params.n_ranks = N_RANKS;
    for (params.rank = 0; params.rank < N_RANKS; params.rank++) {
        if (!succeeds(trial, sa2a_comm_create(&params, &trial->comms[params.rank])))
            return false;
    }
    for (int rank = 0; rank < N_RANKS; rank++) {
        const void *address;
        size_t len;
        if (!succeeds(trial, sa2a_comm_address(trial->comms[rank], &address, &len)) ||
            !succeeds(trial, sa2a_comm_set_peer(trial->comms[1 - rank], rank, address, len)))
            return false;
    }
    return true;
}

static bool open_exchanges(trial_t *trial, bool into_gpu)
{
    const int sender = SENDER;
    const int receiver = RECEIVER;
    sa2a_exchange_params_t params[N_RANKS] = {
        [SENDER] = {.dsts = &receiver, .n_dsts = 1},
        [RECEIVER] = {.srcs = &sender, .n_srcs = 1, .flags = into_gpu ? SA2A_INTO_DEVICE : 0}};
    for (int rank = 0; rank < N_RANKS; rank++) {
        params[rank].struct_size = sizeof(params[rank]);
        if (!succeeds(trial, sa2a_exchange_create(trial->comms[rank], &params[rank],
                                                  &trial->exchanges[rank])))
            return false;
    }
    return true;
}

/* The host cannot read a chunk on a GPU, so there the driver's word for the copy has to do. */
static bool is_sound(const sa2a_chunk_t *chunk, const uint8_t *data, bool into_gpu)
{
    return chunk->len == CHUNK_BYTES && (chunk->memory == SA2A_MEMORY_DEVICE) == into_gpu &&
           (into_gpu || memcmp(chunk->data, data, CHUNK_BYTES) == 0);
}

static bool relay(trial_t *trial, bool into_gpu)
{
    if (!open_exchanges(trial, into_gpu))
        return false;
    uint8_t data[CHUNK_BYTES];
    for (size_t i = 0; i < sizeof(data); i++)
        data[i] = (uint8_t)(i % 251);

    sa2a_exchange_t *out = trial->exchanges[SENDER];
    sa2a_exchange_t *in = trial->exchanges[RECEIVER];
    sa2a_chunk_t chunk;
    return succeeds(trial, sa2a_insert(out, RECEIVER, NULL, 0, data, CHUNK_BYTES)) &&
           succeeds(trial, sa2a_insert_finished(out)) &&
           succeeds(trial, sa2a_extract(in, SENDER, TIMEOUT_MS, &trial->batch)) &&
           holds(trial,
                 sa2a_batch_next(trial->batch, &chunk) == SA2A_OK &&
                     is_sound(&chunk, data, into_gpu),
                 "a chunk arrived damaged");
}

static bool was_shared(trial_t *trial)
{
    sa2a_peer_counters_t counters = {.struct_size = sizeof(counters)};
    return succeeds(trial, sa2a_comm_peer_counters(trial->comms[SENDER], RECEIVER, &counters)) &&
           holds(trial, counters.bytes_shared >= CHUNK_BYTES,
                 "the chunk had to be copied; SA2A_LOG_LEVEL=info says why");
}

/* Prints the outcome, and returns it. */
static sa2a_error_t run(const char *name, const probe_t *probe)
{
    trial_t trial = {.error.status = SA2A_OK};
    if (!join(&trial, probe) || !relay(&trial, probe->params.cuda != NULL) ||
        (probe->must_share && !was_shared(&trial)))
        printf("  %-14s no: %s\n", name, trial.error.text);
    else if (probe->in_process || probe->must_share)
        printf("  %-14s works\n", name);
    else
        printf("  %-14s works: %s\n", name, sa2a_comm_transport_detail(trial.comms[SENDER]));

    sa2a_batch_release(trial.batch);
    for (int rank = 0; rank < N_RANKS; rank++) {
        sa2a_exchange_destroy(trial.exchanges[rank]);
        sa2a_comm_close(trial.comms[rank], TIMEOUT_MS);
    }
    return trial.error;
}

static probe_t through(sa2a_transport_t transport)
{
    return (probe_t){.params = {.transport = transport, .share = SA2A_OFF}};
}

static void print_choice(void)
{
    sa2a_comm_params_t params = {
        .struct_size = sizeof(params), .bootstrap = SA2A_BOOTSTRAP_MANUAL, .n_ranks = 1};
    sa2a_comm_t *comm = NULL;
    if (sa2a_comm_create(&params, &comm) == SA2A_OK)
        printf("  %-14s %s, because %s\n", "chosen", sa2a_comm_transport(comm),
               sa2a_comm_transport_reason(comm));
    else
        printf("  %-14s none: %s\n", "chosen", sa2a_last_error()->text);
    sa2a_comm_close(comm, 0);
}

void probe_transports(void)
{
    const probe_t tcp = through(SA2A_TRANSPORT_TCP);
    const probe_t ucx = through(SA2A_TRANSPORT_UCX);
    const probe_t verbs = through(SA2A_TRANSPORT_VERBS);
    run("loopback", &(probe_t){.in_process = true});
    run("tcp", &tcp);
    run("ucx", &ucx);
    run("verbs", &verbs);
    run("shared", &(probe_t){.params = {.transport = SA2A_TRANSPORT_TCP, .share = SA2A_ON},
                             .must_share = true});
    print_choice();
}

static int is_device(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

static void probe_rdma_devices(void)
{
    static const char folder[] = "/sys/class/infiniband";
    struct dirent **entries = NULL;
    int n_entries = scandir(folder, &entries, is_device, versionsort);
    if (n_entries <= 0)
        printf("  %-14s no: %s lists no device\n", "RDMA", folder);
    for (int i = 0; i < n_entries; i++) {
        char name[sizeof("RDMA ") + sizeof(entries[i]->d_name)];
        snprintf(name, sizeof(name), "RDMA %s", entries[i]->d_name);
        probe_t probe = through(SA2A_TRANSPORT_VERBS);
        probe.params.settings = &(sa2a_setting_t){"SA2A_VERBS_DEVICE", entries[i]->d_name};
        probe.params.n_settings = 1;
        run(name, &probe);
        free(entries[i]);
    }
    free(entries);
}

static sa2a_error_t probe_gpu(int ordinal)
{
    char name[sizeof("GPU -2147483648")];
    snprintf(name, sizeof(name), "GPU %d", ordinal);
    sa2a_cuda_params_t cuda = {.struct_size = sizeof(cuda), .device = ordinal};
    return run(name, &(probe_t){.params.cuda = &cuda, .in_process = true});
}

/* The list ends at a GPU that is absent, or at a fault that repeats and so is the driver's. */
static void probe_gpus(void)
{
    sa2a_error_t previous = {.status = SA2A_OK};
    for (int ordinal = 0; ordinal < MAX_GPUS; ordinal++) {
        sa2a_error_t error = probe_gpu(ordinal);
        if (error.status == SA2A_ERR_UNSUPPORTED ||
            (error.status != SA2A_OK && strcmp(error.text, previous.text) == 0))
            return;
        previous = error;
    }
}

void probe_devices(int gpu)
{
    probe_rdma_devices();
    if (gpu == PROBE_ALL_GPUS)
        probe_gpus();
    else
        probe_gpu(gpu);
    probe_t dpa = through(SA2A_TRANSPORT_VERBS);
    dpa.params.progress = SA2A_PROGRESS_DPA;
    run("DPA", &dpa);
}
