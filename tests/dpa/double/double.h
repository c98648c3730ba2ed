/* A test double of a BlueField and DOCA, and what tests can do to it. Each DPA context has a thread
 * that plays the card, and connections are Unix sockets. It says nothing about real hardware.
 *
 * Breaking one of the card's rules fails the test, unless the test has asked to hear of it. */
#ifndef TEST_DPA_DOUBLE_H
#define TEST_DPA_DOUBLE_H

#include "dpa/double/host_api.h"

#include <infiniband/verbs.h>
#include <stdatomic.h>
#include <stdbool.h>

typedef struct double_controls {
    bool tolerant; /* keeps a complaint for double_take_complaint() */
    bool lacks_dpa;
    enum {
        ON_HOST,   /* the device is a physical function */
        ON_ARM_SF, /* it is a scalable function, seen from the card's own cores */
        ON_ARM_PF  /* it is the physical function there */
    } place;
    bool needs_grh;        /* its port is a virtual one */
    bool too_late_to_fork; /* another library has registered memory */
    atomic_bool port_is_down;
    unsigned max_receives; /* lowers the card's limit, unless it is 0 */
    atomic_bool crashed;
    atomic_bool fails_waits;       /* those that the DPA posts on an event */
    atomic_bool has_long_blobs;    /* by one byte; otherwise they are as long as can be sent */
    atomic_uint fail_countdown;    /* the host call that brings this down to 0 fails */
    const char *_Atomic fail_name; /* and so does every call of this name */
    const char *_Atomic last_failed;

    /* Lets a test act as the host or the network would, in the midst of a turn: it runs before each
     * call of device code, and between the lines that a fence moves. */
    void (*_Atomic at_each_moment)(void);

    atomic_uint n_objects; /* alive, heap blocks included */
    atomic_uint n_turns, n_transmitted;
    atomic_uint n_global_paths; /* address handles with a routing header */
    atomic_uint n_exported;     /* connections */
    atomic_uint n_joined;       /* of those */
    atomic_uint n_blobs_sent;   /* datagrams sent with a blob in them */
    atomic_uint n_datagrams;    /* sent from the UD queue pair, or read from it */
    atomic_uint n_host_polls;   /* of a completion queue of the network's */
} double_controls_t;

extern double_controls_t the_double;

/* "", or the first rule that was broken since the last call. */
const char *double_take_complaint(void);

/* Has the RDMA device report an asynchronous event. */
void double_raise_event(struct ibv_context *context, enum ibv_event_type type);

/* Returns once the card has nothing left to do. */
void double_settle(struct doca_dpa *dpa);

#endif
