/* An intrusive hash table with two-word keys. Inserting cannot fail: where the table cannot grow,
 * its chains do. */
#ifndef SA2A_UTIL_TABLE_H
#define SA2A_UTIL_TABLE_H

#include "util/base.h"

typedef struct sa2a_entry {
    struct sa2a_entry *next;
    struct sa2a_entry **place; /* what points to it; NULL once it is removed */
    uint64_t id;
    uint64_t tag;
} sa2a_entry_t;

typedef struct sa2a_table {
    sa2a_entry_t **buckets;
    size_t mask;
    size_t count;
    sa2a_entry_t *first_buckets[16];
} sa2a_table_t;

/* The element with this key, or NULL. */
#define SA2A_TABLE_FIND(table, id, tag, type, member) \
    ((type *)sa2a_table_find(table, id, tag, offsetof(type, member)))

void sa2a_table_init(sa2a_table_t *table);

/* Frees the buckets. The entries belong to the caller. */
void sa2a_table_cleanup(sa2a_table_t *table);

SA2A_COLD void sa2a_table_grow(sa2a_table_t *table);

static inline sa2a_entry_t **sa2a_table_bucket(const sa2a_table_t *table, uint64_t id, uint64_t tag)
{
    /* Ids often count up. A run of them takes adjacent buckets, and so neither collides nor misses
     * the cache; only where each run starts is random. */
    uint64_t run = (id >> 8 ^ id >> 40 ^ tag * 0xff51afd7ed558ccdU) * 0x9e3779b97f4a7c15U;
    return &table->buckets[((run >> 32) + id) & table->mask];
}

static inline void sa2a_table_chain(sa2a_table_t *table, sa2a_entry_t *entry)
{
    entry->place = sa2a_table_bucket(table, entry->id, entry->tag);
    entry->next = *entry->place;
    if (entry->next != NULL)
        entry->next->place = &entry->next;
    *entry->place = entry;
}

/* The key is not in the table yet. */
static inline void sa2a_table_insert(sa2a_table_t *table, sa2a_entry_t *entry, uint64_t id,
                                     uint64_t tag)
{
    if (++table->count > table->mask)
        sa2a_table_grow(table);
    entry->id = id;
    entry->tag = tag;
    sa2a_table_chain(table, entry);
}

static inline void sa2a_table_remove(sa2a_table_t *table, sa2a_entry_t *entry)
{
    *entry->place = entry->next;
    if (entry->next != NULL)
        entry->next->place = entry->place;
    entry->place = NULL;
    table->count--;
}

/* `entry` was zeroed, or has been in a table. */
static inline bool sa2a_entry_is_listed(const sa2a_entry_t *entry)
{
    return entry->place != NULL;
}

static inline void *sa2a_table_find(const sa2a_table_t *table, uint64_t id, uint64_t tag,
                                    size_t offset)
{
    if (table->count == 0)
        return NULL;
    for (sa2a_entry_t *entry = *sa2a_table_bucket(table, id, tag); entry; entry = entry->next) {
        if (entry->id == id && entry->tag == tag)
            return (char *)entry - offset;
    }
    return NULL;
}

#endif
