/* A list of the descriptors of a peer's slabs. Each comes ahead of the record that offers its slab,
 * and waits here for it. */
#ifndef SA2A_COMM_SHM_DESCRIPTORS_H
#define SA2A_COMM_SHM_DESCRIPTORS_H

#include "util/container.h"
#include "util/system.h"

#include <stdlib.h>

typedef struct sa2a_descriptor {
    sa2a_list_t node;
    uint32_t slab_id;
    int fd;
} sa2a_descriptor_t;

/* Takes `fd`, unless there is no memory, in which case it returns false. */
static inline bool sa2a_descriptors_add(sa2a_list_t *descriptors, uint32_t slab_id, int fd)
{
    sa2a_descriptor_t *descriptor = malloc(sizeof(*descriptor));
    if (descriptor == NULL)
        return false;
    *descriptor = (sa2a_descriptor_t){.slab_id = slab_id, .fd = fd};
    sa2a_list_append(descriptors, &descriptor->node);
    return true;
}

/* Removes and returns a slab's descriptor, or returns -1. */
static inline int sa2a_descriptors_take(sa2a_list_t *descriptors, uint32_t slab_id)
{
    SA2A_LIST_FOREACH (sa2a_descriptor_t, descriptor, descriptors, node) {
        if (descriptor->slab_id == slab_id) {
            int fd = descriptor->fd;
            sa2a_list_remove(&descriptor->node);
            free(descriptor);
            return fd;
        }
    }
    return -1;
}

/* Closes them all. The list is not used again. */
static inline void sa2a_descriptors_close(sa2a_list_t *descriptors)
{
    SA2A_LIST_FOREACH (sa2a_descriptor_t, descriptor, descriptors, node) {
        sa2a_close(&descriptor->fd);
        free(descriptor);
    }
}

#endif
