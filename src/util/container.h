/* Intrusive containers: circular lists, and a hash table with two-word keys. */
#ifndef SA2A_UTIL_CONTAINER_H
#define SA2A_UTIL_CONTAINER_H

#include "util/base.h"

/* A list's head and its nodes have this one type. A node that is in no list points to itself, so
 * removing it twice is harmless. */
typedef struct sa2a_list {
    struct sa2a_list *next;
    struct sa2a_list *prev;
} sa2a_list_t;

/* Declares `item` and visits each element. The body may remove `item`, and no other. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `type` and `item` form a declaration */
#define SA2A_LIST_FOREACH(type, item, head, member)                                             \
    for (type *item = sa2a_list_item(head, (head)->next, offsetof(type, member)), *item##_next; \
         item != NULL &&                                                                        \
         (item##_next = sa2a_list_item(head, item->member.next, offsetof(type, member)), true); \
         item = item##_next)
/* NOLINTEND(bugprone-macro-parentheses) */

/* These return the first or last element, or NULL. POP also removes it. */
#define SA2A_LIST_FIRST(head, type, member) \
    ((type *)sa2a_list_item(head, (head)->next, offsetof(type, member)))
#define SA2A_LIST_LAST(head, type, member) \
    ((type *)sa2a_list_item(head, (head)->prev, offsetof(type, member)))
#define SA2A_LIST_POP(head, type, member) ((type *)sa2a_list_pop(head, offsetof(type, member)))

static inline void sa2a_list_init(sa2a_list_t *list)
{
    list->next = list;
    list->prev = list;
}

/* Returns whether a head has no elements, or whether a node is in no list. */
static inline bool sa2a_list_empty(const sa2a_list_t *list)
{
    return list->next == list;
}

static inline void sa2a_list_insert_after(sa2a_list_t *place, sa2a_list_t *node)
{
    node->prev = place;
    node->next = place->next;
    place->next->prev = node;
    place->next = node;
}

static inline void sa2a_list_append(sa2a_list_t *head, sa2a_list_t *node)
{
    sa2a_list_insert_after(head->prev, node);
}

/* Appends `node` unless it is in a list already. */
static inline void sa2a_list_enlist(sa2a_list_t *head, sa2a_list_t *node)
{
    if (sa2a_list_empty(node))
        sa2a_list_append(head, node);
}

static inline void sa2a_list_remove(sa2a_list_t *node)
{
    node->prev->next = node->next;
    node->next->prev = node->prev;
    sa2a_list_init(node);
}

static inline void *sa2a_list_item(const sa2a_list_t *head, sa2a_list_t *node, size_t offset)
{
    return node == head ? NULL : (char *)node - offset;
}

static inline void *sa2a_list_pop(sa2a_list_t *head, size_t offset)
{
    sa2a_list_t *node = head->next;
    if (node == head)
        return NULL;
    head->next = node->next;
    node->next->prev = head;
    sa2a_list_init(node);
    return (char *)node - offset;
}

typedef struct sa2a_entry {
    struct sa2a_entry *next;
    struct sa2a_entry **place; /* the pointer to this entry, or NULL if it is in no table */
    uint64_t id;
    uint64_t tag;
} sa2a_entry_t;

/* Inserting cannot fail: if there is no memory for more buckets, the chains get longer. */
typedef struct sa2a_table {
    sa2a_entry_t **buckets;
    size_t mask;
    size_t count;
    sa2a_entry_t *first_buckets[16];
} sa2a_table_t;

/* Returns the element with this key, or NULL. */
#define SA2A_TABLE_FIND(table, id, tag, type, member) \
    ((type *)sa2a_table_find(table, id, tag, offsetof(type, member)))

void sa2a_table_init(sa2a_table_t *table);

/* Frees the buckets. The entries belong to the caller. */
void sa2a_table_cleanup(sa2a_table_t *table);

SA2A_COLD void sa2a_table_grow(sa2a_table_t *table);

static inline sa2a_entry_t **sa2a_table_bucket(const sa2a_table_t *table, uint64_t id, uint64_t tag)
{
    /* Ids often count up, so consecutive ids get adjacent buckets, which avoids both collisions and
     * cache misses. Only the start of each run of 256 is hashed. */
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

static inline void sa2a_table_insert(sa2a_table_t *table, sa2a_entry_t *entry, uint64_t id,
                                     uint64_t tag)
{
    assert(sa2a_table_find(table, id, tag, 0) == NULL);
    if (++table->count > table->mask)
        sa2a_table_grow(table);
    entry->id = id;
    entry->tag = tag;
    sa2a_table_chain(table, entry);
}

static inline void sa2a_table_remove(sa2a_table_t *table, sa2a_entry_t *entry)
{
    assert(entry->place != NULL);
    *entry->place = entry->next;
    if (entry->next != NULL)
        entry->next->place = entry->place;
    entry->place = NULL;
    table->count--;
}

/* A zeroed entry is in no table. */
static inline bool sa2a_entry_is_listed(const sa2a_entry_t *entry)
{
    return entry->place != NULL;
}

#endif
