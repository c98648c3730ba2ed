/* A few verbs cores in one process, and a card between them. strict.c simulates the card, and
 * real.c uses an RDMA device. Each end's number for a connection is the end that it leads to. */
#ifndef TEST_VERBS_RIG_H
#define TEST_VERBS_RIG_H

#include "comm/verbs/core/core.h"

#include <stddef.h>

enum { RIG_ENDS = 3 };

typedef struct rig_memory {
    uint8_t *bytes;
    sa2a_ref_t local, remote;
} rig_memory_t;

/* `max_message` lowers the card's limit, unless it is 0. Skips the test if there is no card. */
void rig_open(uint32_t max_message);
void rig_close(void);

sa2a_core_t *rig_core(int end);
sa2a_core_rings_t *rig_rings(int end);

/* Zeroed, registered for every kind of access, and freed on closing. */
rig_memory_t rig_alloc(size_t len);

void rig_connect(int a, int b);

/* Lets the card do some of its work. */
void rig_run(void);

#endif
