/* Gives nodes their communicators, with no thread and on the virtual clock. */
#ifndef SIM_LAUNCH_H
#define SIM_LAUNCH_H

#include "world.h"

/* Starts every node but the replacement. */
void launch_job(void);

/* Starts one node on the simulated network. It knows no peer's address yet. */
void launch_node(node_t *node);

#endif
