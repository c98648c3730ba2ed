/* The self-test's data: chunks whose bytes any rank can check, in each kind of memory. */
#ifndef INFO_SAMPLE_H
#define INFO_SAMPLE_H

#include <sa2a/cuda.h>

enum { SAMPLE_MAX_LEN = 4 << 20 };

typedef enum memory {
    MEMORY_COPIED,    /* the caller's, which sa2a_insert() copies */
    MEMORY_POOL,      /* a buffer of the library's */
    MEMORY_WRAPPED,   /* the caller's, sent from where it is */
    MEMORY_READ_ONLY, /* the same, in a mapping that cannot be written */
    MEMORY_PINNED,    /* this one and the next need a GPU */
    MEMORY_DEVICE,
    N_MEMORIES
} memory_t;

extern const char *const memory_names[N_MEMORIES];

/* A chunk's metadata, which says what its payload must be. */
typedef struct sample {
    uint32_t memory;
    uint32_t seed;
    uint32_t len;
    uint32_t path; /* for the sender to set */
} sample_t;

/* These bracket the job, and `cuda` is NULL without a GPU. In between, any thread may make the
 * other calls. */
void samples_create(const sa2a_cuda_params_t *cuda);
void samples_destroy(void);

/* Sends a buffer that holds the sample. After an error here or below, the program is to exit. */
sa2a_status_t sample_insert_buffer(sa2a_exchange_t *ex, int dst, const sample_t *sample,
                                   sa2a_buffer_t *buffer);

/* Without `fill`, a buffer is sent as it comes from the pool, so that no time goes to writing it.
 */
sa2a_status_t sample_insert(sa2a_comm_t *comm, sa2a_exchange_t *ex, int dst, const sample_t *sample,
                            bool fill);

/* Whether the payload is the sample's, byte for byte. */
bool sample_matches(sa2a_comm_t *comm, const sample_t *sample, const sa2a_chunk_t *chunk);

#endif
