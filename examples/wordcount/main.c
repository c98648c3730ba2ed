/* Counts words with a hash shuffle. Each rank reads its share of the input and sends every word to
 * the rank that owns its hash; the owners count, and send their most frequent words to rank 0.
 * The exchanges themselves are in shuffle.c. */
#include "collective.h"
#include "fail.h"
#include "job.h"
#include "options.h"
#include "ranking.h"
#include "report.h"
#include "share.h"
#include "shuffle.h"

#include <stdlib.h>

enum { OP_SIZES, OP_WORDS, OP_TALLIES, OP_TOP_WORDS };

/* Only rank 0 looks, so that the shares fit together even if a file is growing. */
static uint64_t *agree_on_sizes(sa2a_comm_t *comm, const options_t *options)
{
    uint64_t *sizes = must_allocate(options->n_paths, sizeof(*sizes));
    if (sa2a_comm_rank(comm) == 0)
        share_measure(options->paths, options->n_paths, sizes);
    broadcast(comm, OP_SIZES, sizes, options->n_paths * sizeof(*sizes));
    return sizes;
}

/* Fills `table` with the words that this rank owns. */
static tally_t count_words(sa2a_comm_t *comm, const options_t *options, table_t *table)
{
    int rank = sa2a_comm_rank(comm);
    int n_ranks = sa2a_comm_size(comm);
    uint64_t *sizes = agree_on_sizes(comm, options);
    share_t share = share_of(options->paths, sizes, options->n_paths, rank, n_ranks);

    shuffle_t shuffle =
        shuffle_begin(comm, OP_WORDS, n_ranks, n_ranks, options->memory_limit > 0, table);
    for (text_t block; share_next(&share, &block);) {
        word_t words[SPLIT_MAX_WORDS];
        for (size_t n = 0; (n = split_words(&block, words)) > 0;) {
            for (size_t i = 0; i < n; i++)
                shuffle_send(&shuffle, word_owner(words[i], n_ranks), words[i]);
        }
        /* Reading as it goes lets the senders reuse frames that are still in the cache. */
        shuffle_receive(&shuffle);
    }
    shuffle_end(&shuffle);
    free(sizes);

    tally_t tally = {.bytes_read = share.bytes_read,
                     .n_words = table->n_words,
                     .n_distinct = table->n_distinct,
                     .to_all.struct_size = sizeof(tally.to_all),
                     .to_self.struct_size = sizeof(tally.to_self)};
    check(sa2a_comm_peer_counters(comm, SA2A_ANY_PEER, &tally.to_all));
    check(sa2a_comm_peer_counters(comm, rank, &tally.to_self));
    return tally;
}

/* Adds the others' candidates to rank 0's table. A word has one owner, so one that is in the top
 * of the whole input is in the top of its owner. */
static void collect_top_words(sa2a_comm_t *comm, const options_t *options, table_t *table)
{
    bool is_root = sa2a_comm_rank(comm) == 0;
    shuffle_t shuffle = shuffle_begin(comm, OP_TOP_WORDS, 1, is_root ? sa2a_comm_size(comm) : 0,
                                      options->memory_limit > 0, table);
    if (!is_root) {
        ranking_t top = ranking_select(table, options->top);
        for (size_t i = 0; i < top.n_words; i++)
            shuffle_send(&shuffle, 0, top.words[i]);
        free(top.words);
    }
    shuffle_end(&shuffle);
}

static void run_rank(sa2a_comm_t *comm, const void *arg)
{
    const options_t *options = arg;
    double start = job_seconds();
    table_t table = {0};
    tally_t tally = count_words(comm, options, &table);
    tally_t *tallies = gather(comm, OP_TALLIES, &tally, sizeof(tally),
                              sizeof(tally) * (size_t)sa2a_comm_size(comm));
    double seconds = job_seconds() - start;

    collect_top_words(comm, options, &table);
    if (sa2a_comm_rank(comm) == 0) {
        report_words(&table, options->top);
        report_summary(comm, tallies, options->memory_limit > 0, seconds);
    }
    free(tallies);
    table_free(&table);
}

int main(int argc, char **argv)
{
    options_t options = options_parse(argc, argv);
    job_t job = job_start(options.n_ranks, options.memory_limit);
    job_run(&job, run_rank, &options);
    return EXIT_SUCCESS;
}
