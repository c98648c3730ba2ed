/* A strict stand-in for libcuda.so.1, and the calls with which a test steers it.
 *
 * Its device addresses fault on the host. One thread plays the GPUs: it runs each stream's work in
 * order, but late, and picks among the streams at random. A call that sa2a must never make aborts
 * the process with a line on stderr, even where a real driver would let it pass. */
#ifndef TEST_MOCK_H
#define TEST_MOCK_H

#include <sa2a/cuda.h>
#include <stdatomic.h>

/* A context on GPU 0 is taken for an accident. */
enum { MOCK_GPUS = 3, MOCK_GPU = 1, MOCK_OTHER_GPU = 2 };

typedef enum mock_fault {
    MOCK_REFUSAL, /* one call fails and has no effect; clean-up and queries are spared */
    MOCK_CRASH    /* as after a kernel's fault: queued work is lost, and calls fail from then on */
} mock_fault_t;

typedef struct mock_settings {
    size_t capacity; /* of each GPU */
    bool no_peer_access;
    bool no_batches; /* cuMemcpyBatchAsync is refused */
    bool no_vmm;
    bool allows_stream_0; /* as the legacy stream; otherwise it is taken for an accident */
    int first_visible;    /* as with CUDA_VISIBLE_DEVICES, ordinal 0 is this GPU of the host */
} mock_settings_t;

typedef struct mock_counts {
    size_t copies;  /* single ones */
    size_t batches; /* of copies */
    size_t events_made;
    size_t stream_queries;
} mock_counts_t;

/* Change these only while no call is being made. */
extern mock_settings_t mock_settings;

mock_counts_t mock_counts(void);

/* Plans a fault for the `nth` call from now, counting from 1. */
void mock_plan_fault(mock_fault_t fault, unsigned nth);

/* Ends the plan and its effects. Names the call that it hit, or returns NULL. */
const char *mock_end_fault(void);

/* Waiting for unfinished work is an offence, unless a fault has struck or the thread says this. */
void mock_allow_waits(void);

/* Gives the thread a context of the user's own, in which sa2a has no business. */
void mock_use_own_context(void);
const void *mock_current_context(void);

/* Names a kind of thing that was made through the driver and still exists, or returns NULL. */
const char *mock_leak(void);

/* ---- What a user would do through the runtime API. None of it counts as a call. A stream may
 * be cudaStreamPerThread or cudaStreamLegacy, which are on MOCK_GPU. ---- */

typedef struct mock_kernel {
    void (*run)(void *bytes, size_t len, uint64_t seed); /* sees `data` from the host */
    const void *data;
    size_t len;
    uint64_t seed;
    bool writes;
    const atomic_bool *gate; /* if there is one, the stream stands still until it is true */
} mock_kernel_t;

sa2a_stream_t mock_stream_create(int gpu);
void mock_stream_wait(sa2a_stream_t stream);
void mock_stream_destroy(sa2a_stream_t stream);

/* On a GPU that has crashed, a kernel that writes is lost, and one that reads runs at once. */
void mock_launch(sa2a_stream_t stream, mock_kernel_t kernel);

void *mock_alloc(int gpu, size_t len);
void mock_free(void *data);
bool mock_can_write(int gpu, const void *data);

#endif
