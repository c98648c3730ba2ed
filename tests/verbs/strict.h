/* What the simulated card offers beyond rig.h: a view of its queues, and faults. */
#ifndef TEST_VERBS_STRICT_H
#define TEST_VERBS_STRICT_H

#include "comm/verbs/core/core.h"
#include "verbs/rig.h"

typedef struct strict_tally {
    unsigned requests, chains; /* ever posted */
    unsigned most_queued;      /* in one send queue */
    unsigned receives;         /* posted now */
    unsigned completions;      /* waiting now */
} strict_tally_t;

strict_tally_t strict_tally(int end);

/* NULL, or the first rule of a real card that was broken. Reading it pardons the test, which would
 * otherwise fail on closing. */
const char *strict_take_violation(void);

/* Puts the queue pair in its error state. Its requests, signalled or not, complete with `code`. */
void strict_break(int end, int conn, uint32_t code);

/* Has the next post on `end` refused with `code`. */
void strict_refuse_post(int end, uint32_t code);

/* Delivers an empty message that no core sent. */
void strict_forge(int end, int conn, uint32_t immediate);

#endif
