/* What the parts of a link need from each other. */
#ifndef SA2A_COMM_INTERNAL_H
#define SA2A_COMM_INTERNAL_H

#include "comm/net.h"

/* link.c */
void sa2a_link_init(sa2a_link_t *link, sa2a_net_t *net, int peer);
void sa2a_link_start(sa2a_link_t *link);
void sa2a_link_service(sa2a_link_t *link);
void sa2a_link_say_goodbye(sa2a_link_t *link);
void sa2a_link_receive_goodbye(sa2a_link_t *link, const sa2a_record_t *record);
void sa2a_link_shut_down(sa2a_link_t *link);

/* The connection through which slabs pass, or NULL. */
sa2a_conn_t *sa2a_link_slab_conn(sa2a_link_t *link);

/* queue.c */
void sa2a_message_unref(sa2a_net_t *net, sa2a_message_t *message, bool lost);

/* Moves the first message of a flow that has one from its queue to those in flight. */
sa2a_message_t *sa2a_flow_pop(sa2a_flow_t *flow);

/* Like sa2a_link_post(), but always queues, and in any state of the link. */
void sa2a_queue_control(sa2a_link_t *link, const sa2a_record_t *record, const void *body,
                        size_t len, sa2a_completion_t *completion);
void sa2a_queue_resume_flows(sa2a_link_t *link);
void sa2a_queue_drop_all(sa2a_link_t *link);

/* send.c */
void sa2a_send_queued(sa2a_link_t *link);

/* Counts as lost the packets that only wait for earlier ones, which may never finish now. */
void sa2a_send_give_up(sa2a_link_t *link);

/* receive.c */
void sa2a_receive_drop_pending(sa2a_link_t *link);

/* share.c */
typedef enum sa2a_lending { SA2A_LENT, SA2A_LEND_LATER, SA2A_LEND_REFUSED } sa2a_lending_t;

void sa2a_share_init(sa2a_sharing_t *sharing);
sa2a_lending_t sa2a_share_lend(sa2a_link_t *link, const sa2a_message_t *message, sa2a_span_t *span);

/* These two return NULL, or what is wrong with what the peer sent. */
const char *sa2a_share_borrow(sa2a_link_t *link, const sa2a_span_t *span, sa2a_body_t *body);
const char *sa2a_share_receive(sa2a_link_t *link, const sa2a_record_t *record);

void sa2a_share_forget_slab(sa2a_link_t *link, const sa2a_slab_t *slab);
void sa2a_share_end(sa2a_link_t *link);

/* liveness.c */
void sa2a_liveness_init(sa2a_net_t *net);

/* Starts asking after the peer. */
void sa2a_liveness_track(sa2a_link_t *link);

/* Makes sure that this rank answers heartbeats even while its caller computes. */
void sa2a_liveness_stay_awake(sa2a_net_t *net);

#endif
