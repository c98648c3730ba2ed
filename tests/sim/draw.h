/* Every choice in a run comes from here, and so from its seed. C leaves the order of operands and
 * of arguments open, so no expression draws twice: a seed then replays under any compiler. */
#ifndef SIM_DRAW_H
#define SIM_DRAW_H

#include "util/base.h"

#define DRAW_FROM(array) ((array)[draw(SA2A_COUNT_OF(array))])

/* SplitMix64, for those who need a stream of their own. */
uint64_t draw_next(uint64_t *state);

void draw_restart(uint64_t seed);

/* From 0 to `n` - 1. */
uint64_t draw(uint64_t n);

/* From 0 to `max`, with every order of magnitude as likely as any other. */
uint64_t draw_scale(uint64_t max);

/* Never true for 0. */
bool one_in(uint64_t n);

#endif
