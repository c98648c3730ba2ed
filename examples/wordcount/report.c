#include "report.h"

#include "cli.h"
#include "ranking.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

void report_words(const table_t *table, size_t top)
{
    ranking_t ranking = ranking_select(table, top);
    ranking_sort(&ranking);
    for (size_t i = 0; i < ranking.n_words && !ferror_unlocked(stdout); i++) {
        printf("%" PRIu64 "\t", ranking.words[i].count);
        fwrite_unlocked(ranking.words[i].bytes, 1, ranking.words[i].len, stdout);
        putchar_unlocked('\n');
    }
    cli_flush_output();
    free(ranking.words);
}

static double mega(uint64_t count)
{
    return (double)count / 1e6;
}

static void print_totals(const tally_t *tallies, int n_ranks, double seconds)
{
    tally_t sum = {0};
    for (int rank = 0; rank < n_ranks; rank++) {
        sum.bytes_read += tallies[rank].bytes_read;
        sum.n_words += tallies[rank].n_words;
        sum.n_distinct += tallies[rank].n_distinct;
    }
    fprintf(stderr,
            "%" PRIu64 " words, %" PRIu64 " distinct, %" PRIu64
            " bytes in %.3f s: %.1f MB/s, %.1f million words/s\n",
            sum.n_words, sum.n_distinct, sum.bytes_read, seconds, mega(sum.bytes_read) / seconds,
            mega(sum.n_words) / seconds);
}

/* What a rank sends to itself says nothing of the path. */
static void print_paths(const sa2a_comm_t *comm, const tally_t *tallies, bool streaming)
{
    int n_ranks = sa2a_comm_size(comm);
    sa2a_peer_counters_t sum = {0};
    for (const tally_t *tally = tallies; tally < tallies + n_ranks; tally++) {
        sum.bytes_shared += tally->to_all.bytes_shared - tally->to_self.bytes_shared;
        sum.bytes_transport += tally->to_all.bytes_transport - tally->to_self.bytes_transport;
        sum.bytes_inline += tally->to_all.bytes_inline - tally->to_self.bytes_inline;
    }
    fprintf(stderr,
            "%d rank%s on %s, %s: between ranks, %" PRIu64 " bytes shared with no copy, %" PRIu64
            " through the transport, %" PRIu64 " inline\n",
            n_ranks, n_ranks == 1 ? "" : "s", sa2a_comm_transport(comm),
            streaming ? "streaming" : "holding", sum.bytes_shared, sum.bytes_transport,
            sum.bytes_inline);
}

/* Each line is one write, since a launcher mixes this output with the words. */
void report_summary(const sa2a_comm_t *comm, const tally_t *tallies, bool streaming, double seconds)
{
    print_totals(tallies, sa2a_comm_size(comm), seconds);
    print_paths(comm, tallies, streaming);
}
