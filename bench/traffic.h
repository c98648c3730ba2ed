/* How a communicator moved its bytes, and under which settings. */
#ifndef BENCH_TRAFFIC_H
#define BENCH_TRAFFIC_H

#include "row.h"

#include <sa2a/sa2a.h>

/* It outlasts the communicator. Zeroed, it stands for a method that is not sa2a's. */
typedef struct traffic {
    const char *transport;
    const char *path;      /* the one that carried the most in the job; NULL if none carried any */
    double fraction;       /* of the bytes that took that path */
    const char *peer_path; /* to the first other rank that this one is connected to */
    char detail[128];
    char settings[1024]; /* NAME=VALUE, separated by spaces */
} traffic_t;

/* Collective. */
traffic_t traffic_survey(sa2a_comm_t *comm);

void traffic_add_fields(row_t *row, const traffic_t *traffic);

/* Prints lines for the heading of a table. Returns false if there is nothing to say. */
bool traffic_print(const traffic_t *traffic, const char *method);

#endif
