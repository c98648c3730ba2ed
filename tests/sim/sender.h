/* The sending side of a part: every kind of insert, flushing and finishing. */
#ifndef SIM_SENDER_H
#define SIM_SENDER_H

#include "world.h"

/* Takes one step for a live part. False if it has finished, or every edge is blocked. */
bool sender_act(part_t *part);

#endif
