/* A hold keeps received memory for its views, in this process and in those forked from it.
 *
 * Received memory is shared, so a forked child's view would change once the parent had released it.
 * The release is therefore put off until every child that inherited the hold has ended or called
 * exec(). Nothing here needs Python's lock, so any thread may drop a view. */
#ifndef SA2A_PYTHON_HOLD_H
#define SA2A_PYTHON_HOLD_H

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

/* It is the first member of an allocation, which is freed after `release` has run. */
typedef struct hold {
    atomic_size_t refs;
    void (*release)(struct hold *hold);
    unsigned fork_depth;
    uint64_t first_fork; /* the number of the first fork that inherits it */
    struct hold *next;   /* among those whose release is put off */
} hold_t;

/* The number of forks between this process and the one that called hold_watch_forks(). */
extern unsigned hold_fork_depth;

/* Is called once, before the rest. Returns 0 or an error number. */
int hold_watch_forks(void);

void hold_init(hold_t *hold, size_t refs, void (*release)(hold_t *hold));
void hold_unref(hold_t *hold);

#endif
