/* The Arrow streams that the module makes. */
#ifndef SA2A_PYTHON_STREAM_H
#define SA2A_PYTHON_STREAM_H

#include <sa2a/arrow.h>

/* Like sa2a_arrow_read(), but each batch is under a hold, and a forked child gets no more. */
sa2a_status_t stream_read(sa2a_shuffle_t *shuffle, uint32_t partition,
                          const struct ArrowSchema *schema, struct ArrowArrayStream *stream);

/* Makes a stream that has no batches and borrows `schema`. It need not be released. */
void stream_init_empty(struct ArrowArrayStream *stream, struct ArrowSchema *schema);

#endif
