/* Says what a stuck exchange is waiting for: in one line for an error, or in full. */
#ifndef SA2A_COLL_DESCRIBE_H
#define SA2A_COLL_DESCRIBE_H

#include "coll/exchange.h"
#include "util/text.h"

/* Makes a timeout the thread's last error, with whom `ex` is waiting for and why: all of them, or
 * only the source `src`. */
sa2a_status_t sa2a_exchange_describe_timeout(sa2a_exchange_t *ex, int src);

/* Writes a line on the state of `ex`, and one for each thing that keeps it from completing. */
void sa2a_exchange_list_debts(sa2a_exchange_t *ex, sa2a_text_t *text);

#endif
