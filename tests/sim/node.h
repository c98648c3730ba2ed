/* A node's life, once it has a communicator: meeting peers, working, closing or dying. */
#ifndef SIM_NODE_H
#define SIM_NODE_H

#include "world.h"

/* Makes a few calls, checks the budget, and sets the time of the next step. */
void node_step(node_t *node);

/* Gives up the parts of these lanes that it has not opened. */
void node_discard(node_t *node, int first_lane, int last_lane);

/* Begins to close, in whatever state its exchanges are. */
void node_close(node_t *node);

void node_die(node_t *node);

/* Ends the node with no goodbye, and excuses no error for it. */
void node_drop(node_t *node);

#endif
