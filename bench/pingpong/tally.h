/* One rank's count of the values that it has sent and received, and its verdict on them. */
#ifndef BENCH_PINGPONG_TALLY_H
#define BENCH_PINGPONG_TALLY_H

#include "fault.h"
#include "pingpong/options.h"

typedef struct tally {
    const pingpong_options_t *options;
    int peer;
    uint64_t n_sent;
    uint64_t n_received;
    fault_t fault;
} tally_t;

/* The seed of a payload. It differs by direction, so a message that is echoed does not pass. */
static inline uint64_t tally_seed(uint64_t value, int dst)
{
    return payload_seed(value, 1 + (uint64_t)dst);
}

/* Writes the payload of the next message, unless validation is off, and returns its value. */
static inline uint64_t tally_write(tally_t *tally, void *data, size_t len)
{
    if (tally->options->validate)
        memory_fill(&tally->options->memory, data, len, tally_seed(tally->n_sent, tally->peer));
    return tally->n_sent++;
}

/* Checks the next message, which should have `expected_len` bytes. */
void tally_read(tally_t *tally, uint64_t value, const void *data, size_t len, size_t expected_len);

/* Waits for the kernels that check payloads, if there are any. */
void tally_await_checks(tally_t *tally);

#endif
