/* A merger appends small batches to one another. Every batch makes a piece for each partition, so
 * many small ones would otherwise arrive as pieces of a few rows. */
#ifndef SA2A_ARROW_MERGER_H
#define SA2A_ARROW_MERGER_H

#include "arrow/schema.h"

/* A zeroed merger is empty. */
typedef struct sa2a_merger {
    struct sa2a_merged_array *arrays; /* by the index of their fields; NULL while it is empty */
    uint32_t n_arrays;
    size_t bytes;
} sa2a_merger_t;

/* Dictionaries, runs, unions and list views refer to whole children, and are not merged. */
bool sa2a_merger_accepts(const sa2a_field_t *field);

/* Copies a batch that has passed sa2a_schema_check(). After an error it can only be cleared. */
sa2a_status_t sa2a_merger_append(sa2a_merger_t *merger, const sa2a_schema_t *schema,
                                 const struct ArrowArray *batch);

/* Returns all that was appended, or NULL. It stays the merger's. */
const struct ArrowArray *sa2a_merger_batch(const sa2a_merger_t *merger);

void sa2a_merger_clear(sa2a_merger_t *merger);

#endif
