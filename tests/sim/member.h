/* A job that runs a plan in place of exchanges. Each node is a member, whose user checks every
 * message, the cause of a failure, and how far it has run ahead. */
#ifndef SIM_MEMBER_H
#define SIM_MEMBER_H

#include "world.h"

typedef struct member member_t;

/* Makes every node a member of a plan of `n_rounds`, with no edges yet. Unless the job is `calm`,
 * the plan may fail. */
void members_create(int n_rounds, bool calm);
void member_add_edge(node_t *from, int dst, size_t usual_len);

/* Draws the graph, the habits and the faults of a small job. */
void members_draw(bool calm);

/* Makes a call, and returns whether it got anywhere. */
bool member_act(node_t *node);

/* Returns how many rounds the member has completed, or -1 until its plan is set up. */
int member_rounds(const node_t *node);

/* Keeps every member from starting a round after `round`, and from destroying its plan. */
void members_hold(int round);

bool member_is_done(const node_t *node);
void member_describe(const node_t *node);
void member_cancel(node_t *node);

/* Destroys the plan of a node that is closing or gone. */
void member_wind_up(node_t *node);

/* Runs a plan on `n_hosts` of 32 ranks, and checks and prints its connections and messages. */
void members_run_at_scale(int n_hosts);

#endif
