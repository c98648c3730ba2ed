/* Finds an exchange's edge by peer. Edges are only added, under the engine's lock, and finding
 * takes no lock: a table that is outgrown stays until the map is cleared. */
#ifndef SA2A_COLL_PEER_MAP_H
#define SA2A_COLL_PEER_MAP_H

#include "util/cache.h"

#include <stdatomic.h>

/* An edge starts with its peer's rank, and the map holds pointers to that. */
typedef struct sa2a_peer_table {
    struct sa2a_peer_table *outgrown;
    unsigned order;
    _Atomic(int *) slots[];
} sa2a_peer_table_t;

/* Empty when zeroed. */
typedef struct sa2a_peer_map {
    _Atomic(int *) first; /* the table has the others, so one edge needs none */
    _Atomic(sa2a_peer_table_t *) table;
    uint32_t count;
    uint32_t table_room;
} sa2a_peer_map_t;

typedef struct sa2a_peer_tables {
    sa2a_cache_t by_order[28];
} sa2a_peer_tables_t;

bool sa2a_peer_map_grow(sa2a_peer_map_t *map, sa2a_peer_tables_t *tables, size_t n_edges);

/* Makes room for `more` edges. False if there is no memory. */
static inline bool sa2a_peer_map_reserve(sa2a_peer_map_t *map, sa2a_peer_tables_t *tables,
                                         size_t more)
{
    return map->count + more <= 1 + map->table_room ||
           sa2a_peer_map_grow(map, tables, map->count + more);
}

/* There is room, and the peer is not in the map. */
void sa2a_peer_map_add(sa2a_peer_map_t *map, int *edge);

void sa2a_peer_map_clear(sa2a_peer_map_t *map, sa2a_peer_tables_t *tables);
void sa2a_peer_tables_trim(sa2a_peer_tables_t *tables);

static inline size_t sa2a_peer_table_home(const sa2a_peer_table_t *table, int peer)
{
    return ((uint32_t)peer * UINT32_C(0x9e3779b1)) >> (32 - table->order);
}

static inline void *sa2a_peer_map_find(sa2a_peer_map_t *map, int peer)
{
    /* Acquire: a table and an edge are each complete before they are published. */
    int *first = atomic_load_explicit(&map->first, memory_order_acquire);
    if (first == NULL || *first == peer)
        return first;
    sa2a_peer_table_t *table = atomic_load_explicit(&map->table, memory_order_acquire);
    if (table == NULL)
        return NULL;
    size_t mask = ((size_t)1 << table->order) - 1;
    for (size_t i = sa2a_peer_table_home(table, peer);; i = (i + 1) & mask) {
        int *edge = atomic_load_explicit(&table->slots[i], memory_order_acquire);
        if (edge == NULL || *edge == peer)
            return edge;
    }
}

#endif
