#include "coll/peer_map.h"

static void place(sa2a_peer_table_t *table, int *edge)
{
    size_t mask = ((size_t)1 << table->order) - 1;
    size_t i = sa2a_peer_table_home(table, *edge);
    while (atomic_load_explicit(&table->slots[i], memory_order_relaxed) != NULL)
        i = (i + 1) & mask;
    atomic_store_explicit(&table->slots[i], edge, memory_order_release);
}

bool sa2a_peer_map_grow(sa2a_peer_map_t *map, sa2a_peer_tables_t *tables, size_t n_edges)
{
    /* A table is at most half full. */
    sa2a_peer_table_t *old = atomic_load_explicit(&map->table, memory_order_relaxed);
    size_t n_old = 2 * (size_t)map->table_room;
    unsigned order = sa2a_log2(2 * (n_edges - 1) - 1) + 1;
    size_t n_slots = (size_t)1 << order;
    sa2a_peer_table_t *table = sa2a_cache_get(&tables->by_order[order],
                                              sizeof(*table) + n_slots * sizeof(table->slots[0]));
    if (table == NULL)
        return false;
    table->outgrown = old;
    table->order = order;
    for (size_t i = 0; i < n_slots; i++)
        atomic_init(&table->slots[i], NULL);
    for (size_t i = 0; i < n_old; i++) {
        int *edge = atomic_load_explicit(&old->slots[i], memory_order_relaxed);
        if (edge != NULL)
            place(table, edge);
    }
    atomic_store_explicit(&map->table, table, memory_order_release);
    map->table_room = (uint32_t)(n_slots / 2);
    return true;
}

void sa2a_peer_map_add(sa2a_peer_map_t *map, int *edge)
{
    if (map->count++ == 0)
        atomic_store_explicit(&map->first, edge, memory_order_release);
    else
        place(atomic_load_explicit(&map->table, memory_order_relaxed), edge);
}

void sa2a_peer_map_clear(sa2a_peer_map_t *map, sa2a_peer_tables_t *tables)
{
    sa2a_peer_table_t *table = atomic_load_explicit(&map->table, memory_order_relaxed);
    while (table != NULL) {
        sa2a_peer_table_t *outgrown = table->outgrown;
        sa2a_cache_put(&tables->by_order[table->order], table);
        table = outgrown;
    }
}

void sa2a_peer_tables_trim(sa2a_peer_tables_t *tables)
{
    for (size_t order = 0; order < SA2A_COUNT_OF(tables->by_order); order++)
        sa2a_cache_trim(&tables->by_order[order]);
}
