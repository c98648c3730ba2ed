/* The receiving side of a part. It checks each chunk against what its sender inserted, once when it
 * is extracted and again when it is released, which may be after everyone has gone. */
#ifndef SIM_READER_H
#define SIM_READER_H

#include "world.h"

void reader_set_allocator(sa2a_exchange_params_t *params);

/* Extracts at most one batch. False once the library has said that it has no more for now. */
bool reader_extract(part_t *part);

/* Gives up a retained chunk, if the node has one, and makes its payload that of `chunk`. */
sa2a_buffer_t *reader_take_retained(node_t *node, chunk_t *chunk);

/* False if the node keeps nothing. */
bool reader_release_one(node_t *node);
void reader_release_all(node_t *node);

#endif
