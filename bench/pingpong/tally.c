#include "pingpong/tally.h"

#include <inttypes.h>

static void note_fault(tally_t *tally, const char *what)
{
    fault_note(&tally->fault, "message %" PRIu64 " %s", tally->n_received, what);
}

static void check_payload(tally_t *tally, const void *data, size_t len)
{
    const gpu_t *gpu = tally->options->memory.gpu;
    uint64_t seed = tally_seed(tally->n_received, 1 - tally->peer);

    if (gpu != NULL)
        gpu->check(data, len, seed);
    else if (!payload_matches(data, len, seed))
        note_fault(tally, "has the wrong bytes");
}

void tally_read(tally_t *tally, uint64_t value, const void *data, size_t len, size_t expected_len)
{
    if (value < tally->n_received)
        note_fault(tally, "repeats an earlier value");
    else if (value > tally->n_received)
        note_fault(tally, "is missing or out of order");
    else if (len != expected_len)
        note_fault(tally, "has the wrong size");
    else if (tally->options->validate && len > 0)
        check_payload(tally, data, len);
    tally->n_received++;
}

void tally_await_checks(tally_t *tally)
{
    if (tally->options->validate && !memory_await_checks(&tally->options->memory))
        note_fault(tally, "follows one that has the wrong bytes on the GPU");
}
