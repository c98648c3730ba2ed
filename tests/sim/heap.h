/* Memory. The linker sends the library's allocations and mappings here, where they are counted and
 * can be refused. The simulator's own are kept apart, and never fail. */
#ifndef SIM_HEAP_H
#define SIM_HEAP_H

#include "util/base.h"

#define HEAP_NEW(type, n) ((type *)heap_scratch((n) * sizeof(type)))

void heap_init(void);

/* Zeroed bytes that last until the end of the run. */
void *heap_scratch(size_t size);

/* Memory that the user hands to the library. It is overwritten when it is taken back. */
void *heap_lend(size_t size, size_t alignment);
void heap_take_back(void *data, size_t size);

/* Checks that nothing has leaked, and frees the scratch. */
void heap_end_run(void);

#endif
