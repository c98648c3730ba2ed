/* Linked into sa2a-info, this changes the seed of some chunks that are forwarded to rank 1, so that
 * the payload is no longer the one that the metadata describes. */
#include "sample.h"

/* The linker diverts only the calls from other files, which are those that forward. */
__typeof__(sample_insert_buffer) __real_sample_insert_buffer, __wrap_sample_insert_buffer;

sa2a_status_t __wrap_sample_insert_buffer(sa2a_exchange_t *ex, int dst, const sample_t *sample,
                                          sa2a_buffer_t *buffer)
{
    sample_t changed = *sample;
    bool is_chosen = sample->memory == MEMORY_WRAPPED || sample->memory == MEMORY_DEVICE;
    changed.seed += dst == 1 && is_chosen && sample->len == 5000;
    return __real_sample_insert_buffer(ex, dst, &changed, buffer);
}
