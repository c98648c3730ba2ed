#include "util/container.h"

#include <stdlib.h>

void sa2a_table_init(sa2a_table_t *table)
{
    *table = (sa2a_table_t){.buckets = table->first_buckets,
                            .mask = SA2A_COUNT_OF(table->first_buckets) - 1};
}

void sa2a_table_cleanup(sa2a_table_t *table)
{
    if (table->buckets != table->first_buckets)
        free(table->buckets);
    sa2a_table_init(table);
}

void sa2a_table_grow(sa2a_table_t *table)
{
    size_t n_old = table->mask + 1;
    sa2a_entry_t **old = table->buckets;
    sa2a_entry_t **buckets = calloc(4 * n_old, sizeof(sa2a_entry_t *));
    if (buckets == NULL)
        return;

    table->buckets = buckets;
    table->mask = 4 * n_old - 1;
    for (size_t i = 0; i < n_old; i++) {
        for (sa2a_entry_t *entry = old[i], *next; entry != NULL; entry = next) {
            next = entry->next;
            sa2a_table_chain(table, entry);
        }
    }
    if (old != table->first_buckets)
        free(old);
}
