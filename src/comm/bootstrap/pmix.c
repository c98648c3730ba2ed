/* Ranks and an allgather from a launcher that speaks PMIx. */
#include "comm/bootstrap/bootstrap.h"
#include "util/error.h"
#include "util/lock.h"
#include "util/system.h"

#include <pmix.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

/* For its plugins, its thread and its tables. */
#define STARTING_BYTES (64 * SA2A_MIB)

/* clang-format off */
#define FUNCTIONS(X) \
    X(PMIx_Init) X(PMIx_Finalize) X(PMIx_Put) X(PMIx_Commit) X(PMIx_Fence_nb) X(PMIx_Get) \
    X(PMIx_Error_string)
/* clang-format on */

static struct functions {
#define POINTER(name) __typeof__(name) *(name);
    FUNCTIONS(POINTER)
} pmix;

/* The first process to ask for the launcher. Its children inherit PMIx's state, but not its thread,
 * and perhaps the lock below while it is held, so they must touch neither. */
static _Atomic pid_t owner;

/* PMIx does not reliably start twice, so it stays up until the process exits. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool connected;
static pmix_proc_t self;
static unsigned n_gathers;

/* A fence cannot be cancelled, so one that has timed out keeps this until the launcher ends it. */
static struct {
    atomic_uint is_pending;
    pmix_status_t result;
    pmix_proc_t everyone;
    pmix_info_t info[2];
} fence;

static sa2a_status_t check(pmix_status_t status, const char *call)
{
    if (status == PMIX_SUCCESS)
        return SA2A_OK;
    return SA2A_FAIL(SA2A_ERR_SYSTEM, "cannot talk to the launcher: %s: %s", call,
                     pmix.PMIx_Error_string(status));
}

/* The launcher takes an exit without this for a crash. A forked child must not say it. */
static void disconnect(void)
{
    if (getpid() == owner)
        pmix.PMIx_Finalize(NULL, 0);
}

static void *initialise(void *result_p)
{
    *(pmix_status_t *)result_p = pmix.PMIx_Init(&self, NULL, 0);
    return NULL;
}

static sa2a_status_t connect_once(void)
{
#define SYMBOL(name) {#name, offsetof(struct functions, name)},
    static const sa2a_symbol_t symbols[] = {FUNCTIONS(SYMBOL)};
    static sa2a_library_t library = {"PMIx library", "libpmix.so.2", symbols,
                                     SA2A_COUNT_OF(symbols), &pmix};
    if (connected)
        return SA2A_OK;
    pmix_status_t result;
    sa2a_status_t status = sa2a_room_check(STARTING_BYTES, "starting PMIx");
    if (status != SA2A_OK || (status = sa2a_library_load(&library)) != SA2A_OK ||
        (status = sa2a_spawn_and_join("PMIx_Init", initialise, &result)) != SA2A_OK ||
        (status = check(result, "PMIx_Init")) != SA2A_OK)
        return status;
    connected = true;
    atexit(disconnect);
    return SA2A_OK;
}

static pmix_info_t timeout_info(uint32_t timeout_ms)
{
    int seconds = (int)(((uint64_t)timeout_ms + 999) / 1000);
    return (pmix_info_t){.key = PMIX_TIMEOUT, .value = {.type = PMIX_INT, .data.integer = seconds}};
}

static sa2a_status_t get(const sa2a_launcher_t *launcher, pmix_rank_t rank, const char *key,
                         pmix_value_t **value_p)
{
    pmix_info_t timeout = timeout_info(launcher->timeout_ms);
    pmix_proc_t proc = self;
    proc.rank = rank;
    return check(pmix.PMIx_Get(&proc, key, &timeout, 1, value_p), "PMIx_Get");
}

static void release(pmix_value_t *value)
{
    if (value->type == PMIX_BYTE_OBJECT)
        free(value->data.bo.bytes);
    free(value);
}

static void fence_ended(pmix_status_t result, void *arg)
{
    (void)arg;
    fence.result = result;
    atomic_store(&fence.is_pending, false);
    sa2a_futex_wake(&fence.is_pending, 1);
}

/* The deadline is kept here as well, because Slurm ignores PMIX_TIMEOUT between nodes. */
static sa2a_status_t wait_for_others(uint32_t timeout_ms)
{
    fence.everyone = self;
    fence.everyone.rank = PMIX_RANK_WILDCARD;
    fence.info[0] =
        (pmix_info_t){.key = PMIX_COLLECT_DATA, .value = {.type = PMIX_BOOL, .data.flag = true}};
    fence.info[1] = timeout_info(timeout_ms);
    atomic_store(&fence.is_pending, true);
    pmix_status_t result = pmix.PMIx_Fence_nb(&fence.everyone, 1, fence.info,
                                              SA2A_COUNT_OF(fence.info), fence_ended, NULL);
    if (result != PMIX_SUCCESS)
        fence_ended(result == PMIX_OPERATION_SUCCEEDED ? PMIX_SUCCESS : result, NULL);

    uint64_t deadline_ns = sa2a_now_ns() + timeout_ms * SA2A_NS_PER_MS;
    while (atomic_load(&fence.is_pending) && sa2a_now_ns() < deadline_ns)
        sa2a_futex_wait(&fence.is_pending, true, deadline_ns);
    if (atomic_load(&fence.is_pending) || fence.result == PMIX_ERR_TIMEOUT)
        return SA2A_FAIL(SA2A_ERR_SYSTEM,
                         "not every rank created its communicator within %u ms "
                         "(SA2A_LAUNCH_TIMEOUT_MS)",
                         timeout_ms);
    return check(fence.result, "waiting for the other ranks");
}

static sa2a_status_t publish(const char *key, void *bytes, size_t len, uint32_t timeout_ms)
{
    if (atomic_load(&fence.is_pending))
        return SA2A_FAIL(SA2A_ERR_SYSTEM, "the launcher is still waiting for the ranks of an "
                                          "earlier communicator, whose creation timed out");
    pmix_value_t value = {.type = PMIX_BYTE_OBJECT, .data.bo = {bytes, len}};
    sa2a_status_t status = check(pmix.PMIx_Put(PMIX_GLOBAL, key, &value), "PMIx_Put");
    if (status == SA2A_OK)
        status = check(pmix.PMIx_Commit(), "PMIx_Commit");
    return status == SA2A_OK ? wait_for_others(timeout_ms) : status;
}

static sa2a_status_t collect(const sa2a_launcher_t *launcher, const char *key, int rank,
                             uint8_t *place, size_t len)
{
    pmix_value_t *value;
    sa2a_status_t status = get(launcher, (pmix_rank_t)rank, key, &value);
    if (status != SA2A_OK)
        return status;
    if (value->type == PMIX_BYTE_OBJECT && value->data.bo.size == len)
        memcpy(place, value->data.bo.bytes, len);
    else
        status = SA2A_FAIL_PEER(SA2A_ERR_MISMATCH, rank,
                                "rank %d is creating a different communicator", rank);
    release(value);
    return status;
}

static int allgather(void *arg, const void *mine, void *all, size_t len)
{
    const sa2a_launcher_t *launcher = arg;
    pmix_key_t key;
    pthread_mutex_lock(&lock);
    snprintf(key, sizeof(key), "sa2a.gather.%u", n_gathers++);
    sa2a_status_t status = publish(key, memcpy(all, mine, len), len, launcher->timeout_ms);
    for (int rank = 0; rank < launcher->n_ranks && status == SA2A_OK; rank++)
        status = collect(launcher, key, rank, (uint8_t *)all + (size_t)rank * len, len);
    pthread_mutex_unlock(&lock);
    return status;
}

sa2a_status_t sa2a_pmix_open(sa2a_launcher_t *launcher, sa2a_comm_params_t *params)
{
    pid_t first = 0;
    if (!atomic_compare_exchange_strong(&owner, &first, getpid()) && first != getpid())
        return SA2A_FAIL(SA2A_ERR_UNSUPPORTED,
                         "a forked child cannot share its parent's PMIx launcher: give it a rank "
                         "with SA2A_BOOTSTRAP_ALLGATHER or SA2A_BOOTSTRAP_MANUAL");
    pmix_value_t *size;
    pthread_mutex_lock(&lock);
    sa2a_status_t status = connect_once();
    pthread_mutex_unlock(&lock);
    if (status != SA2A_OK ||
        (status = get(launcher, PMIX_RANK_WILDCARD, PMIX_JOB_SIZE, &size)) != SA2A_OK)
        return status;

    launcher->n_ranks = params->n_ranks = (int)size->data.uint32;
    params->rank = (int)self.rank;
    params->allgather = allgather;
    params->allgather_arg = launcher;
    release(size);
    return SA2A_OK;
}
