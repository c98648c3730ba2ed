#include "shuffle/deal.h"

#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

sa2a_shuffle_t *deal_create(const rank_t *self, sa2a_shuffle_params_t params)
{
    sa2a_shuffle_t *shuffle;
    params.struct_size = sizeof(params);
    CHECK_OK(sa2a_shuffle_create(self->comm, &params, &shuffle));
    return shuffle;
}

static bool sends(deal_t deal, int rank)
{
    return deal.senders == 0 || (deal.senders >> rank & 1);
}

static uint32_t partition_of(deal_t deal, uint64_t i, uint32_t n_partitions)
{
    if (deal.skewed)
        return i % 10 != 0 ? 0 : (uint32_t)(i / 10 % n_partitions);
    return (uint32_t)(i % n_partitions);
}

static size_t len_of(deal_t deal, uint64_t seed)
{
    return deal.varied ? seed % (deal.len + 1) >> (seed >> 32) % 16 : deal.len;
}

static sa2a_status_t insert_copies(const rank_t *self, sa2a_shuffle_t *shuffle, deal_t deal)
{
    void *data = check_calloc(deal.len, 1);
    sa2a_status_t status = SA2A_OK;
    for (uint64_t i = 0; i < deal.n_chunks && status == SA2A_OK; i++) {
        uint64_t seed = pattern_seed(self->rank, 0, i);
        pattern_fill(data, len_of(deal, seed), seed);
        status =
            sa2a_shuffle_insert(shuffle, partition_of(deal, i, sa2a_shuffle_n_partitions(shuffle)),
                                &i, sizeof(i), data, len_of(deal, seed), PATIENCE);
    }
    free(data);
    return status;
}

static sa2a_status_t insert_in_place(const rank_t *self, sa2a_shuffle_t *shuffle, deal_t deal)
{
    sa2a_shuffle_chunk_t *chunks = check_calloc(deal.per_round, sizeof(*chunks));
    uint64_t *numbers = check_calloc(deal.per_round, sizeof(*numbers));
    sa2a_status_t status = SA2A_OK;
    for (uint64_t i = 0; i < deal.n_chunks && status == SA2A_OK;) {
        size_t n = 0;
        for (; n < deal.per_round && i < deal.n_chunks; n++, i++) {
            numbers[n] = i;
            chunks[n] = (sa2a_shuffle_chunk_t){
                partition_of(deal, i, sa2a_shuffle_n_partitions(shuffle)),
                len_of(deal, pattern_seed(self->rank, 0, i)), &numbers[n], sizeof(i)};
        }
        sa2a_reservation_t *reservation;
        CHECK_OK(sa2a_shuffle_reserve(shuffle, SA2A_MEMORY_HOST, chunks, n, &reservation));
        while (n-- > 0)
            pattern_fill(chunks[n].data, chunks[n].len, pattern_seed(self->rank, 0, numbers[n]));
        if ((status = sa2a_reservation_commit(reservation, PATIENCE)) != SA2A_OK)
            sa2a_reservation_release(reservation);
    }
    free(numbers);
    free(chunks);
    return status;
}

sa2a_status_t deal_insert(const rank_t *self, sa2a_shuffle_t *shuffle, deal_t deal)
{
    if (!sends(deal, self->rank))
        return SA2A_OK;
    return deal.per_round > 0 ? insert_in_place(self, shuffle, deal)
                              : insert_copies(self, shuffle, deal);
}

static void expect_piece(sa2a_partition_t *reader, deal_t deal, int source, uint64_t i)
{
    sa2a_piece_t piece;
    uint64_t seed = pattern_seed(source, 0, i);
    CHECK_OK(sa2a_partition_next(reader, &piece));
    CHECK_EQ(piece.source, source);
    CHECK_EQ(piece.chunk.meta_len, sizeof(i));
    CHECK_EQ(*(const uint64_t *)piece.chunk.meta, i);
    CHECK_EQ(piece.chunk.len, len_of(deal, seed));
    CHECK(piece.chunk.len == 0 || (uintptr_t)piece.chunk.data % 64 == 0);
    CHECK_EQ(pattern_match(piece.chunk.data, piece.chunk.len, seed), piece.chunk.len);
    sa2a_piece_release(&piece);
}

void deal_read(const rank_t *self, sa2a_partition_t *reader, uint32_t partition,
               uint32_t n_partitions, deal_t deal)
{
    for (int source = 0; source < self->n_ranks; source++) {
        for (uint64_t i = deal.skewed ? 0 : partition; i < deal.n_chunks && sends(deal, source);
             i += deal.skewed ? 1 : n_partitions) {
            if (partition_of(deal, i, n_partitions) == partition)
                expect_piece(reader, deal, source, i);
        }
    }
    sa2a_piece_t piece;
    CHECK_STATUS(sa2a_partition_next(reader, &piece), SA2A_END);
    sa2a_partition_close(reader);
}

void deal_check(const rank_t *self, sa2a_shuffle_t *shuffle, deal_t deal)
{
    uint32_t n_partitions = sa2a_shuffle_n_partitions(shuffle);
    for (uint32_t partition = 0; partition < n_partitions; partition++) {
        sa2a_partition_t *reader;
        if (sa2a_shuffle_owner(shuffle, partition) != self->rank)
            continue;
        CHECK_OK(sa2a_partition_open(shuffle, partition, &reader));
        deal_read(self, reader, partition, n_partitions, deal);
    }
}

void deal_complete(const rank_t *self, sa2a_shuffle_t *shuffle, deal_t deal)
{
    CHECK_OK(deal_insert(self, shuffle, deal));
    CHECK_OK(sa2a_shuffle_insert_finished(shuffle));
    CHECK_OK(sa2a_shuffle_wait(shuffle, PATIENCE));
}

sa2a_shuffle_counters_t deal_counters(sa2a_shuffle_t *shuffle)
{
    sa2a_shuffle_counters_t counters = {.struct_size = sizeof(counters)};
    CHECK_OK(sa2a_shuffle_counters(shuffle, &counters));
    return counters;
}

scratch_t scratch_create(void)
{
    scratch_t scratch = {"/tmp/sa2a-test-shuffle-XXXXXX"};
    CHECK(mkdtemp(scratch.path) != NULL);
    return scratch;
}

void scratch_remove(const scratch_t *scratch)
{
    CHECK_EQ(scratch_find_file(scratch), -1);
    CHECK_EQ(rmdir(scratch->path), 0);
}

int scratch_find_file(const scratch_t *scratch)
{
    static const char folder[] = "/proc/self/fd/";
    glob_t links;
    int found = -1;
    CHECK_EQ(glob("/proc/self/fd/*", 0, NULL, &links), 0);
    for (size_t i = 0; i < links.gl_pathc; i++) {
        char target[256] = "";
        if (readlink(links.gl_pathv[i], target, sizeof(target) - 1) > 0 &&
            strstr(target, scratch->path) != NULL)
            found = (int)strtol(links.gl_pathv[i] + strlen(folder), NULL, 10);
    }
    globfree(&links);
    return found;
}
