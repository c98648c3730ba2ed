/* Intrusive circular lists. A head and a node are the same type, and a node that is in no list
 * points to itself, so removing it twice is harmless. */
#ifndef SA2A_UTIL_LIST_H
#define SA2A_UTIL_LIST_H

#include "util/base.h"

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

/* The first or last element, or NULL. POP removes the first too. */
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

/* For a head: it has no elements. For a node: it is in no list. */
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

/* Initialises `to` with the elements of `from`, which is left empty. */
static inline void sa2a_list_move(sa2a_list_t *from, sa2a_list_t *to)
{
    sa2a_list_insert_after(from, to);
    sa2a_list_remove(from);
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

#endif
