/* What is known of one round of a discovery, from its first record or its exchange until its end.
 * A round on a spent op id is given up as soon as it is heard of. */
#ifndef SA2A_COLL_CENSUS_H
#define SA2A_COLL_CENSUS_H

#include "coll/exchange.h"

typedef struct sa2a_census {
    sa2a_entry_t entry; /* op id and epoch */
    sa2a_list_t node;
    sa2a_exchange_t *ex;
    sa2a_list_t early_sources;
    uint32_t steps_heard; /* a bit each */
    unsigned steps_sent;
    bool has_asked;
    sa2a_error_t cause; /* of a failure that came before the exchange */
} sa2a_census_t;

static inline bool sa2a_census_has_heard(const sa2a_census_t *census, unsigned step)
{
    return census->steps_heard >> step & 1;
}

/* Finds or makes it. NULL for want of memory. */
sa2a_census_t *sa2a_census_for(sa2a_coll_t *coll, uint64_t op_id, uint64_t epoch);

/* Gives the census of the round that a record on `link` names, or NULL if that round is over here.
 * Without memory to remember the record, the link fails, or the round could yet look whole. */
sa2a_census_t *sa2a_census_look_up(sa2a_coll_t *coll, sa2a_link_t *link, uint64_t op_id,
                                   uint64_t epoch);

void sa2a_census_free(sa2a_coll_t *coll, sa2a_census_t *census);

/* Frees it, having told the barrier's partners and the early sources why. */
void sa2a_census_give_up(sa2a_coll_t *coll, sa2a_census_t *census, const sa2a_error_t *cause);

/* Fails the round's exchange, now or when it is created. */
void sa2a_census_note_failure(sa2a_census_t *census, const sa2a_error_t *cause);

/* Finds the round of a source whose edge has just begun. */
void sa2a_census_place(sa2a_source_t *source);

/* Fails the rounds that a replaced rank may have had a part in, which must not pass for its
 * replacement's, and spends the op ids that have had rounds. */
void sa2a_censuses_forget_link(sa2a_coll_t *coll, const sa2a_link_t *link);

/* Fails the rounds that peers have begun on spent op ids. */
void sa2a_censuses_give_up_spent(sa2a_coll_t *coll);

/* No exchange is live, and no source is unclaimed. */
void sa2a_censuses_close(sa2a_coll_t *coll);

#endif
