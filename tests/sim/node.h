/* A node's life, from creating its communicator to closing it or dying. */
#ifndef SIM_NODE_H
#define SIM_NODE_H

#include "world.h"

void node_start(node_t *node);

/* Makes a few calls, checks the budget, and sets the time of the next step. */
void node_step(node_t *node);

/* Gives up the parts of these lanes that it has not opened. */
void node_discard(node_t *node, int first_lane, int last_lane);

/* Begins to close, in whatever state its exchanges are. */
void node_close(node_t *node);

void node_die(node_t *node);

#endif
