/* This file and the verbs core are all that runs on the DPA: the core's platform, and its
 * thread. */
#include "comm/verbs/core/core.h"
#include "comm/verbs/dpa/shared.h"

#include <doca_dpa_dev.h>
#include <doca_dpa_dev_buf.h>
#include <doca_dpa_dev_rdma.h>
#include <doca_dpa_dev_sync_event.h>
#include <dpaintrin.h>
#include <stddef.h>

/* A turn makes some thousands of calls at most, and the watchdog allows it seconds. */
enum { STEPS_PER_TURN = 4, STEP_BUDGET = 32 };

enum { NOT_SUPPORTED = 95 }; /* This is Linux's EOPNOTSUPP, which the host describes. */

__dpa_rpc__ uint64_t sa2a_dpa_wake(uint64_t address);
__dpa_global__ void sa2a_dpa_turn(uint64_t address);

static void *pointer_to(uint64_t address)
{
    return (void *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr): as DOCA gives it */
}

/* Every entry point starts with this, since an extended context must be selected anew each time. */
static sa2a_dpa_state_t *enter(uint64_t address)
{
    sa2a_dpa_state_t *state = pointer_to(address);
    if (state->handles.context != 0)
        doca_dpa_dev_device_set(state->handles.context);
    return state;
}

static sa2a_dpa_state_t *state_of(sa2a_core_t *core)
{
    return (sa2a_dpa_state_t *)(void *)((char *)core - offsetof(sa2a_dpa_state_t, core));
}

static sa2a_dpa_window_t *window_of(const sa2a_dpa_state_t *state)
{
    return pointer_to(doca_dpa_dev_mmap_get_external_ptr(state->handles.window_mmap,
                                                         state->handles.window_address));
}

/* ---- The platform ---- */

/* Invalidating could drop stores, but each is written back before its step or turn ends. */
void sa2a_platform_refresh(void)
{
    __dpa_thread_window_read_inv();
}

void sa2a_platform_write_back(void)
{
    __dpa_thread_window_writeback();
}

uint32_t sa2a_platform_post(sa2a_core_t *core, uint32_t conn, const sa2a_core_request_t *request)
{
    const sa2a_dpa_state_t *state = state_of(core);
    const sa2a_ref_t *local = &request->local, *remote = &request->remote;
    uint32_t id = sa2a_load_acquire(&window_of(state)->id_of[conn]);
    uint32_t flags = request->ends_chain ? DOCA_DPA_DEV_SUBMIT_FLAG_FLUSH
                                         : DOCA_DPA_DEV_SUBMIT_FLAG_OPTIMIZE_REPORTS;
    if (id == SA2A_DPA_NO_ID)
        return 0; /* The command to close the connection is on its way. */

    /* These cards can take a length of 0 to mean 2 GiB. The receiver reads the immediate data. */
    if (request->op == SA2A_CORE_SEND)
        doca_dpa_dev_rdma_post_send_imm(state->handles.rdma, id, local->key, local->address,
                                        request->len > 0 ? request->len : 1,
                                        (uint32_t)request->operand, flags);
    else if (request->op == SA2A_CORE_WRITE)
        doca_dpa_dev_rdma_post_write(state->handles.rdma, id, remote->key, remote->address,
                                     local->key, local->address, request->len, flags);
    else
        return NOT_SUPPORTED; /* The transport uses neither READ nor FETCH_ADD. */
    return 0;
}

uint32_t sa2a_platform_post_receive(sa2a_core_t *core, uint32_t slot, const sa2a_ref_t *place)
{
    sa2a_dpa_state_t *state = state_of(core);
    state->slot_at[state->n_receives++ % state->handles.receive_depth] = (uint16_t)slot;
    doca_dpa_dev_rdma_post_receive(state->handles.rdma, place->key, place->address,
                                   SA2A_CORE_SLOT_BYTES);
    return 0;
}

bool sa2a_platform_poll(sa2a_core_t *core, sa2a_core_completion_t *completion)
{
    sa2a_dpa_state_t *state = state_of(core);
    doca_dpa_dev_completion_element_t element;
    if (!doca_dpa_dev_get_completion(state->handles.completions, &element))
        return false;

    uint32_t id = doca_dpa_dev_get_completion_user_data(element);
    doca_dpa_dev_completion_type_t type = doca_dpa_dev_get_completion_type(element);
    completion->is_receive = type != DOCA_DPA_DEV_COMP_SEND && type != DOCA_DPA_DEV_COMP_SEND_ERR;
    completion->failed = type != DOCA_DPA_DEV_COMP_SEND && type != DOCA_DPA_DEV_COMP_RECV_SEND_IMM;
    completion->code = completion->is_receive ? SA2A_DPA_RECEIVE_FAILED : SA2A_DPA_SEND_FAILED;
    completion->conn =
        id < SA2A_DPA_NO_ID ? sa2a_load_acquire(&window_of(state)->conn_of[id]) : SA2A_CORE_NO_CONN;
    if (completion->is_receive) {
        uint32_t position = doca_dpa_dev_rdma_completion_get_wr_index(element);
        completion->slot = state->slot_at[position % state->handles.receive_depth];
        completion->immediate =
            completion->failed ? 0 : doca_dpa_dev_get_completion_immediate(element);
    }

    /* As in NVIDIA's RDMA samples, completions are acknowledged singly and receives not at all.
     * Doing otherwise has been reported to stall a card. */
    doca_dpa_dev_completion_ack(state->handles.completions, 1);
    return true;
}

/* ---- The thread ---- */

/* Returns whether the core did anything. */
static bool step(sa2a_dpa_state_t *state)
{
    bool worked = sa2a_core_step(&state->core, &window_of(state)->rings, STEP_BUDGET);
    uint64_t progress = sa2a_dpa_progress(&window_of(state)->rings.core);
    if (progress != state->announced)
        doca_dpa_dev_sync_event_update_set(state->handles.host_event, progress);
    state->announced = progress;
    return worked;
}

/* Returns whether work may be left. If not, only the network or the host can bring more. */
static bool work(sa2a_dpa_state_t *state)
{
    bool busy = true;
    for (int i = 0; i < STEPS_PER_TURN && busy; i++)
        busy = step(state);

    /* With the event ring full, a completion could only wake the thread in vain. */
    if (busy || !sa2a_core_can_emit(&state->core))
        return busy;

    /* A notification is promised only for later completions, so poll once more for earlier ones. */
    doca_dpa_dev_completion_request_notification(state->handles.completions);
    return step(state);
}

/* Asks for a turn once the doorbell differs from `heard`. Returns false if that wait failed. */
static bool await_doorbell(sa2a_dpa_state_t *state, uint64_t heard)
{
    const sa2a_dpa_handles_t *handles = &state->handles;
    doca_dpa_dev_completion_element_t element;
    if (doca_dpa_dev_get_completion(handles->doorbell_completions, &element)) {
        if (doca_dpa_dev_get_completion_type(element) == DOCA_DPA_DEV_COMP_SEND_ERR)
            return false;
        doca_dpa_dev_completion_ack(handles->doorbell_completions, 1);
        state->awaits_doorbell = false;
    }
    if (!state->awaits_doorbell) {
        /* The notification is requested first, since the wait may end at once. */
        doca_dpa_dev_completion_request_notification(handles->doorbell_completions);
        doca_dpa_dev_sync_event_post_wait_ne(handles->doorbell_ops, handles->doorbell, heard);
        state->awaits_doorbell = true;
    }
    return true;
}

static void answer(sa2a_dpa_state_t *state, uint32_t heard, bool finished)
{
    sa2a_dpa_window_t *window = window_of(state);
    if (sa2a_load_acquire(&window->answer) == heard && !finished)
        return;
    sa2a_store_release(&window->answer, heard);
    sa2a_store_release(&window->finished, finished);
    __dpa_thread_window_writeback(); /* The thread loses its cache when the turn ends. */
}

__dpa_global__ void sa2a_dpa_turn(uint64_t address)
{
    /* The doorbell is read before the window, so work that this turn misses causes another turn. */
    sa2a_dpa_state_t *state = enter(address);
    uint64_t heard;
    doca_dpa_dev_sync_event_get(state->handles.doorbell, &heard);

    bool busy = work(state);
    bool stopping = sa2a_load_acquire(&window_of(state)->stop);
    if (stopping) /* This ends the host's wait, which would keep it from stopping the event. */
        doca_dpa_dev_sync_event_update_set(state->handles.host_event, state->announced + 1);
    bool finished = stopping || !await_doorbell(state, heard);
    answer(state, (uint32_t)heard, finished);
    if (finished) {
        doca_dpa_dev_thread_finish();
        return;
    }
    if (busy)
        doca_dpa_dev_thread_notify(state->handles.waker);
    doca_dpa_dev_thread_reschedule();
}

/* Gives the thread its first turn, and its last, which must not depend on the doorbell. */
__dpa_rpc__ uint64_t sa2a_dpa_wake(uint64_t address)
{
    doca_dpa_dev_thread_notify(enter(address)->handles.waker);
    return 0;
}
