/* Draws a job: its nodes, their network, their rounds and the faults that they will meet. */
#ifndef SIM_SCENARIO_H
#define SIM_SCENARIO_H

/* Fills the world, which is empty. */
void scenario_draw(void);

#endif
