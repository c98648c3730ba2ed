/* The ways to do a round, and choosing among them by name. */
#ifndef BENCH_EXCHANGE_METHOD_H
#define BENCH_EXCHANGE_METHOD_H

#include "exchange/round.h"
#include "library.h"
#include "machine.h"
#include "traffic.h"

typedef struct setting {
    const workload_t *work;
    const machine_t *machine;
    const memory_t *memory;
    uint64_t stream_memory;
} setting_t;

/* All but `obstacle` are collective, and fail the job if they cannot do their part. */
typedef struct method_ops {
    /* Says why the method cannot run, the same on every rank, or gives NULL. Optional. */
    const char *(*obstacle)(const setting_t *setting);

    /* Does what a program would do once for all its rounds, and returns the method's state. */
    void *(*open)(const setting_t *setting);

    /* Writes and sends every outgoing chunk, and gives every incoming one to round_read(). */
    void (*run)(void *state, round_t *round);

    /* Replaces the method's plan, and keeps its connections. Optional. */
    void (*replan)(void *state, const setting_t *setting);

    /* Optional. */
    traffic_t (*traffic)(void *state);

    void (*close)(void *state);
} method_ops_t;

extern const method_ops_t sa2a_holding_ops, sa2a_stream_ops, sa2a_discover_ops;
extern const method_ops_t alltoallv_ops, neighbor_ops, probe_ops, nbx_ops, perchunk_ops;
extern const method_ops_t sa2a_plan_ops, persistent_ops, floor_ops, ucc_ops;

/* Of the UCC that is loaded, or NULL in a build without it. */
const char *method_ucc_version(void);

/* The obstacle of the methods that send packed messages through MPI. */
const char *method_packed_obstacle(const setting_t *setting);

typedef enum family { FAMILY_SA2A, FAMILY_MPI, FAMILY_FLOOR, FAMILY_UCC } family_t;

typedef struct method {
    const char *name;
    const method_ops_t *ops;
    family_t family;
    bool copies;  /* chunks are written in the user's memory first */
    bool planned; /* it is told the sizes beforehand */
} method_t;

enum { METHOD_COUNT = 18 };

typedef struct method_choice {
    const method_t *method;
    bool by_name; /* rather than through a group */
} method_choice_t;

typedef struct method_list {
    method_choice_t choices[METHOD_COUNT];
    size_t count;
} method_list_t;

/* Appends the methods and groups in a value of --method, each method once, or refuses it. */
void method_list_add(method_list_t *list, const char *names);

#endif
