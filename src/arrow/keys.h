/* The keys of a table say which partition a row goes to: by their hash, or as a column of ids. */
#ifndef SA2A_ARROW_KEYS_H
#define SA2A_ARROW_KEYS_H

#include "arrow/schema.h"

typedef struct sa2a_keys sa2a_keys_t;

/* With `are_ids`, the one name is that of a column of partition ids. The schema must outlive the
 * keys, which the caller passes to free(). */
sa2a_status_t sa2a_keys_create(const sa2a_schema_t *schema, const char *const *names, size_t n,
                               bool are_ids, sa2a_keys_t **keys_p);

/* These take the `n` rows from `first` on, of a batch that has passed sa2a_schema_check(). */
sa2a_status_t sa2a_keys_hash(const sa2a_keys_t *keys, const struct ArrowArray *batch, int64_t first,
                             size_t n, uint64_t *hashes);
sa2a_status_t sa2a_keys_place(const sa2a_keys_t *keys, const struct ArrowArray *batch,
                              int64_t first, size_t n, uint32_t n_partitions, uint32_t *partitions);

#endif
