/* libibverbs, loaded at run time.
 *
 * Posting, polling and arming are not in this table: <infiniband/verbs.h> has them inline, as calls
 * to the device's provider. Its inline ibv_query_port() and ibv_query_gid_ex() name functions of
 * the library, so those functions are called directly. */
#ifndef SA2A_COMM_VERBS_IBV_H
#define SA2A_COMM_VERBS_IBV_H

#include "util/base.h"

#include <infiniband/verbs.h>

#undef ibv_query_port

/* X(name, version). Most of these also exist in version 1.0, which takes other structs. */
/* clang-format off */
#define SA2A_IBV_FUNCTIONS(X) \
    X(ibv_get_device_list, "1.1") X(ibv_free_device_list, "1.1") \
    X(ibv_open_device, "1.1") X(ibv_close_device, "1.1") \
    X(ibv_query_device, "1.1") X(ibv_query_port, "1.1") X(_ibv_query_gid_ex, "1.11") \
    X(ibv_alloc_pd, "1.1") X(ibv_dealloc_pd, "1.1") \
    X(ibv_reg_mr_iova2, "1.8") X(ibv_dereg_mr, "1.1") \
    X(ibv_create_comp_channel, "1.0") X(ibv_destroy_comp_channel, "1.0") \
    X(ibv_create_cq, "1.1") X(ibv_destroy_cq, "1.1") \
    X(ibv_get_cq_event, "1.1") X(ibv_ack_cq_events, "1.1") \
    X(ibv_create_srq, "1.1") X(ibv_destroy_srq, "1.1") \
    X(ibv_create_qp, "1.1") X(ibv_modify_qp, "1.1") X(ibv_destroy_qp, "1.1") \
    X(ibv_create_ah, "1.1") X(ibv_destroy_ah, "1.1") \
    X(ibv_get_async_event, "1.1") X(ibv_ack_async_event, "1.1") X(ibv_fork_init, "1.1") \
    X(ibv_port_state_str, "1.1") X(ibv_wc_status_str, "1.1") X(ibv_event_type_str, "1.1")
/* clang-format on */

typedef struct sa2a_ibv {
#define SA2A_IBV_POINTER(name, version) __typeof__(name) *(name);
    SA2A_IBV_FUNCTIONS(SA2A_IBV_POINTER)
#undef SA2A_IBV_POINTER
} sa2a_ibv_t;

/* The table is valid once sa2a_ibv_load() has succeeded. */
extern sa2a_ibv_t sa2a_ibv;

sa2a_status_t sa2a_ibv_load(void);

#endif
