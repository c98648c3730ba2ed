/* A user's dealings with one exchange, from opening it to destroying it. */
#ifndef SIM_PART_H
#define SIM_PART_H

#include "world.h"

/* Takes one step, and returns false if there is none to take until the library has news. */
bool part_act(part_t *part);

/* The two ways to get that news. */
void part_notify(part_t *part, uint32_t events);
void part_poll(part_t *part);

/* Judges what a call on the exchange returned, and returns whether it succeeded. */
bool part_check_call(part_t *part, sa2a_status_t status);

/* Cancels a live one, or destroys it outright. */
void part_cancel(part_t *part);

/* It will never be opened. */
void part_forgo(part_t *part);

/* Ends it, once the communicator has gone. */
void part_wind_up(part_t *part);

static inline bool part_has_completed(const part_t *part)
{
    return part->state >= PART_OVER && part->status == SA2A_OK;
}

#endif
