/* Judges errors, memory and hangs. An error needs an excuse: something injected in its own round
 * that accounts for its status and for the rank that it names. */
#ifndef SIM_ORACLE_H
#define SIM_ORACLE_H

#include "world.h"

/* Lets exchanges fail with `status` and name one of `suspects`: those of a round, or of every round
 * in which a node has a part. */
void oracle_excuse_round(round_t *round, sa2a_status_t status, uint64_t suspects);
void oracle_excuse_node(const node_t *node, sa2a_status_t status, uint64_t suspects);

/* The connection between the two is lost. */
void oracle_excuse_pair(const node_t *a, const node_t *b);

void oracle_check_failure(const part_t *part, const sa2a_error_t *error);

/* For a call that only a failed allocation may refuse. Returns whether it succeeded. */
bool oracle_check_call(const node_t *node, sa2a_status_t status);

void oracle_check_budget(const node_t *node);

/* A streaming sender is only so far ahead of its receiver. */
void oracle_check_back_pressure(const edge_t *edge);

/* Unless something has gone wrong, no peer counts as failed, not even one that has closed. */
void oracle_check_peers(const node_t *node);

/* Says what each node is waiting for, and fails. */
_Noreturn void oracle_report_hang(void);

#endif
