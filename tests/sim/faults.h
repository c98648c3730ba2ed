/* What goes wrong on purpose. Each fault tells the oracle which errors it can account for. */
#ifndef SIM_FAULTS_H
#define SIM_FAULTS_H

#include "world.h"

/* The rounds have been drawn. */
void faults_draw(void);

/* Injects those that are due before the node's next step. */
void faults_strike(node_t *node);

/* Whether the running node's next allocation fails. */
bool faults_refuse_allocation(void);

#endif
