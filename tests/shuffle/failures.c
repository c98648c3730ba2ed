/* Each failure is an error on every rank that it affects, and leaves no file. */
#include "shuffle/deal.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const deal_t plenty = {.n_chunks = 32, .len = 64 * KIB};

static sa2a_shuffle_t *create_spilling(const rank_t *self, const scratch_t *scratch)
{
    return deal_create(self, (sa2a_shuffle_params_t){.n_partitions = (uint32_t)self->n_ranks,
                                                     .host_budget = 256 * KIB,
                                                     .spill_dir = scratch->path});
}

/* No rank has finished, so every edge is unfinished and every rank is affected. */
static void expect_failure(const rank_t *self, sa2a_shuffle_t *shuffle, sa2a_status_t status,
                           const char *text)
{
    sa2a_partition_t *reader;
    CHECK_STATUS(sa2a_shuffle_wait(shuffle, PATIENCE), status);
    CHECK_HAS(sa2a_last_error()->text, text);
    CHECK_STATUS(sa2a_shuffle_insert(shuffle, 0, NULL, 0, NULL, 0, 0), status);
    CHECK_STATUS(sa2a_partition_open(shuffle, (uint32_t)self->rank, &reader), status);
    CHECK_HAS(sa2a_last_error()->text, text);
}

WORLD_TEST(failures, a_full_disk, .n_ranks = 3)
{
    scratch_t scratch = scratch_create();
    sa2a_shuffle_t *shuffle = create_spilling(self, &scratch);
    if (self->rank == 1) {
        int full = open("/dev/full", O_WRONLY | O_CLOEXEC);
        CHECK(dup2(full, scratch_find_file(&scratch)) >= 0);
        close(full);
    }
    rank_barrier(self);
    CHECK_LE(deal_insert(self, shuffle, plenty), SA2A_OK);
    expect_failure(self, shuffle, self->rank == 1 ? SA2A_ERR_SYSTEM : SA2A_ERR_CANCELLED,
                   "cannot write a spill file: No space left on device");
    scratch_remove(&scratch);
    sa2a_shuffle_destroy(shuffle);
}

WORLD_TEST(failures, a_missing_directory_is_refused_at_once_and_peers_hear_of_it, .n_ranks = 2)
{
    sa2a_shuffle_t *shuffle;
    if (self->rank == 0) {
        shuffle = deal_create(self, (sa2a_shuffle_params_t){.n_partitions = 1});
        expect_failure(self, shuffle, SA2A_ERR_CANCELLED, "cannot make a spill file");
        sa2a_shuffle_destroy(shuffle);
        rank_barrier(self);
        return;
    }
    scratch_t scratch = scratch_create();
    scratch_remove(&scratch);
    sa2a_shuffle_params_t params = {
        .struct_size = sizeof(params), .n_partitions = 1, .spill_dir = scratch.path};
    CHECK_STATUS(sa2a_shuffle_create(self->comm, &params, &shuffle), SA2A_ERR_SYSTEM);
    CHECK_HAS(sa2a_last_error()->text, scratch.path);
    rank_barrier(self);
}

WORLD_TEST(failures, passing_the_budget_with_nowhere_to_spill, .n_ranks = 2)
{
    sa2a_shuffle_t *shuffle = deal_create(
        self, (sa2a_shuffle_params_t){.n_partitions = 2, .host_budget = self->rank == 1 ? MIB : 0});
    CHECK_LE(deal_insert(self, shuffle, plenty), SA2A_OK);
    expect_failure(self, shuffle, self->rank == 1 ? SA2A_ERR_LIMIT : SA2A_ERR_CANCELLED,
                   "has no spill_dir");
    sa2a_shuffle_destroy(shuffle);
}

WORLD_TEST(failures, a_cancel_while_spilling, .n_ranks = 3)
{
    scratch_t scratch = scratch_create();
    sa2a_shuffle_t *shuffle = create_spilling(self, &scratch);
    CHECK_LE(deal_insert(self, shuffle, plenty), SA2A_OK);
    if (self->rank == 2) {
        AWAIT(deal_counters(shuffle).bytes_to_file > 0);
        sa2a_shuffle_cancel(shuffle, "the user pressed Ctrl-C");
    }
    expect_failure(self, shuffle, SA2A_ERR_CANCELLED, "the user pressed Ctrl-C");
    scratch_remove(&scratch);
    sa2a_shuffle_destroy(shuffle);
}

WORLD_TEST(failures, a_death_while_spilling, .n_ranks = 3, .needs_processes = true)
{
    scratch_t scratch = scratch_create();
    sa2a_shuffle_t *shuffle = create_spilling(self, &scratch);
    if (self->rank == 2)
        *(scratch_t *)self->shared = scratch;
    CHECK_OK(deal_insert(self, shuffle, plenty));
    AWAIT(deal_counters(shuffle).bytes_to_file > 0);
    rank_barrier(self);
    if (self->rank == 2)
        rank_kill(2);
    expect_failure(self, shuffle, SA2A_ERR_PEER, "rank 2");
    scratch_remove(&scratch);
    if (self->rank == 0)
        scratch_remove(self->shared);
    sa2a_shuffle_destroy(shuffle);
}

/* Reads until it cannot, and returns how many pieces came. */
static size_t read_until(sa2a_partition_t *reader, sa2a_status_t expected)
{
    sa2a_piece_t piece;
    size_t n = 0;
    for (; sa2a_partition_next(reader, &piece) == SA2A_OK; n++)
        sa2a_piece_release(&piece);
    CHECK_STATUS(sa2a_partition_next(reader, &piece), expected);
    return n;
}

static void flip_a_bit(int fd, off_t offset)
{
    uint8_t byte;
    CHECK_EQ(pread(fd, &byte, 1, offset), 1);
    byte ^= 4;
    CHECK_EQ(pwrite(fd, &byte, 1, offset), 1);
}

WORLD_TEST(failures, a_damaged_file_never_gives_a_short_partition, .n_ranks = 1)
{
    scratch_t scratch = scratch_create();
    for (size_t len = 1000; len < MIB; len *= 300) {
        deal_t deal = {.n_chunks = 2 * MIB / len, .len = len};
        sa2a_shuffle_t *shuffle = create_spilling(self, &scratch);
        deal_complete(self, shuffle, deal);
        int fd = scratch_find_file(&scratch);
        struct stat file;
        CHECK(fstat(fd, &file) == 0 && file.st_nlink == 0 && (file.st_mode & 077) == 0);

        sa2a_partition_t *reader;
        CHECK_OK(sa2a_partition_open(shuffle, 0, &reader));
        flip_a_bit(fd, file.st_size * 3 / 5);
        size_t before = read_until(reader, SA2A_ERR_SYSTEM);
        CHECK_HAS(sa2a_last_error()->text, "wrong checksum");
        flip_a_bit(fd, file.st_size * 3 / 5);
        CHECK_EQ(before + read_until(reader, SA2A_END), deal.n_chunks);
        sa2a_partition_close(reader);

        CHECK_OK(sa2a_partition_open(shuffle, 0, &reader));
        CHECK_EQ(ftruncate(fd, file.st_size - 1), 0);
        read_until(reader, SA2A_ERR_SYSTEM);
        CHECK_HAS(sa2a_last_error()->text, "cut short");
        sa2a_partition_close(reader);
        sa2a_shuffle_destroy(shuffle);
    }
    scratch_remove(&scratch);
}

WORLD_TEST(failures, ranks_that_disagree, .n_ranks = 2)
{
    const sa2a_shuffle_params_t cases[] = {
        {.op_id = 1, .n_partitions = 2 + (uint32_t)self->rank},
        {.op_id = 2, .n_partitions = 2, .ownership = (sa2a_ownership_t)self->rank}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        sa2a_shuffle_t *shuffle = deal_create(self, cases[i]);
        sa2a_status_t status = sa2a_shuffle_wait(shuffle, PATIENCE);
        CHECK(status == SA2A_ERR_MISMATCH || status == SA2A_ERR_CANCELLED);
        CHECK_HAS(sa2a_last_error()->text, i == 0 ? "number of partitions" : "the owners");
        sa2a_shuffle_destroy(shuffle);
    }
}

/* Rank 1 uses a plain exchange, and sends 8 bytes with an index that does not describe them. */
/* One line is only the start of the other. */
WORLD_TEST(failures, declarations_that_differ, .n_ranks = 1)
{
    sa2a_shuffle_t *shuffle = deal_create(self, (sa2a_shuffle_params_t){.n_partitions = 1});
    char *too_long =
        memset(check_calloc(SA2A_SHUFFLE_MAX_META_LEN + 2, 1), 'a', SA2A_SHUFFLE_MAX_META_LEN + 1);
    CHECK_INVALID(sa2a_shuffle_declare(shuffle, too_long, SA2A_FOREVER));
    CHECK_INVALID(sa2a_shuffle_declare(shuffle, NULL, SA2A_FOREVER));
    free(too_long);
    CHECK_OK(sa2a_shuffle_declare(shuffle, "rows\nversion 1", SA2A_FOREVER));
    CHECK_OK(sa2a_shuffle_declare(shuffle, "rows\nversion 12", SA2A_FOREVER));
    sa2a_status_t status = sa2a_shuffle_insert_finished(shuffle);
    CHECK_STATUS(status == SA2A_OK ? sa2a_shuffle_wait(shuffle, SA2A_FOREVER) : status,
                 SA2A_ERR_MISMATCH);
    CHECK_HAS(sa2a_last_error()->text, "has \"version 12\" where rank 0 has \"version 1\"");
    sa2a_shuffle_destroy(shuffle);
}

WORLD_TEST(failures, a_malformed_index, .n_ranks = 2)
{
    static const struct {
        uint32_t partition, meta_len;
        uint64_t len;
    } entries[] = {{0, 0, 9}, {0, 1, 8}, {1, 0, 8}, {2, 0, 8}, {1 << 24, 0, 0}, {0, 0, 8}};
    for (uint64_t i = 0; i < COUNT_OF(entries); i++) {
        if (self->rank == 0) {
            sa2a_shuffle_t *shuffle =
                deal_create(self, (sa2a_shuffle_params_t){.op_id = i, .n_partitions = 2});
            expect_failure(self, shuffle, SA2A_ERR_PROTOCOL, "rank 1 sent a malformed index");
            sa2a_shuffle_destroy(shuffle);
            continue;
        }
        sa2a_exchange_t *ex;
        sa2a_exchange_params_t params = {sizeof(params), i, (int[]){0}, 1, .flags = SA2A_STREAMING,
                                         .alignment = 64};
        size_t index_len = sizeof(entries[i]) - (i == COUNT_OF(entries) - 1);
        CHECK_OK(sa2a_exchange_create(self->comm, &params, &ex));
        CHECK_OK(sa2a_insert(ex, 0, &entries[i], index_len, "12345678", 8));
        CHECK_STATUS(sa2a_wait(ex, PATIENCE), SA2A_ERR_CANCELLED);
        sa2a_exchange_destroy(ex);
    }
}
