/* SA2A_WRITE_BEHIND sends the file to the disk as it grows, and nothing depends on that. */
#include "shuffle/deal.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>

static const deal_t plenty = {.n_chunks = 640, .len = 64 * KIB, .per_round = 16};

/* What the library's calls of sync_file_range() meet. */
static struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool is_stalled, is_broken;
    uint64_t started; /* the bytes from the start of the file that it was asked to write */
} disk = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};

__attribute__((visibility("default"))) int sync_file_range(int fd, off64_t offset, off64_t count,
                                                           unsigned flags)
{
    (void)fd;
    pthread_mutex_lock(&disk.lock);
    if ((flags & SYNC_FILE_RANGE_WRITE) != 0 && (uint64_t)offset == disk.started)
        disk.started += (uint64_t)count;
    pthread_cond_broadcast(&disk.changed);
    while (disk.is_stalled)
        pthread_cond_wait(&disk.changed, &disk.lock);
    pthread_mutex_unlock(&disk.lock);
    errno = ENOSYS;
    return disk.is_broken ? -1 : 0;
}

static void await_started(uint64_t bytes)
{
    pthread_mutex_lock(&disk.lock);
    while (disk.started < bytes)
        pthread_cond_wait(&disk.changed, &disk.lock);
    pthread_mutex_unlock(&disk.lock);
}

/* Inserts plenty, and returns once the disk has been asked to write `bytes` of that. With
 * none, the flag is left out. */
static sa2a_shuffle_t *spill_until(const rank_t *self, const scratch_t *scratch, uint64_t bytes)
{
    sa2a_shuffle_t *shuffle =
        deal_create(self, (sa2a_shuffle_params_t){.n_partitions = 3,
                                                  .flags = bytes > 0 ? SA2A_WRITE_BEHIND : 0,
                                                  .host_budget = MIB,
                                                  .spill_dir = scratch->path});
    CHECK_OK(deal_insert(self, shuffle, plenty));
    await_started(bytes);
    return shuffle;
}

static void finish_and_check(const rank_t *self, sa2a_shuffle_t *shuffle)
{
    deal_complete(self, shuffle, (deal_t){.n_chunks = 0});
    deal_check(self, shuffle, plenty);
}

WORLD_TEST(flushing, follows_the_writer_and_ends_with_a_cancel, .n_ranks = 1)
{
    scratch_t scratch = scratch_create();
    sa2a_shuffle_t *shuffle = spill_until(self, &scratch, 32 * MIB);
    sa2a_shuffle_cancel(shuffle, "enough");
    CHECK_STATUS(sa2a_shuffle_wait(shuffle, PATIENCE), SA2A_ERR_CANCELLED);
    CHECK_LE(disk.started, deal_counters(shuffle).bytes_to_file);
    scratch_remove(&scratch);
    sa2a_shuffle_destroy(shuffle);
}

WORLD_TEST(flushing, a_stalled_disk_holds_back_neither_writing_nor_reading, .n_ranks = 1)
{
    scratch_t scratch = scratch_create();
    disk.is_stalled = true;
    sa2a_shuffle_t *shuffle = spill_until(self, &scratch, 1);
    finish_and_check(self, shuffle);

    pthread_mutex_lock(&disk.lock);
    uint64_t started = disk.started;
    disk.is_stalled = false;
    pthread_cond_broadcast(&disk.changed);
    pthread_mutex_unlock(&disk.lock);
    sa2a_shuffle_destroy(shuffle);
    CHECK_EQ(disk.started, started);
    scratch_remove(&scratch);
}

WORLD_TEST(flushing, a_system_that_refuses_it_is_no_error, .n_ranks = 1)
{
    scratch_t scratch = scratch_create();
    disk.is_broken = true;
    sa2a_shuffle_t *shuffle = spill_until(self, &scratch, 1);
    finish_and_check(self, shuffle);
    sa2a_shuffle_destroy(shuffle);
    scratch_remove(&scratch);
}

WORLD_TEST(flushing, is_off_unless_asked_for, .n_ranks = 1)
{
    scratch_t scratch = scratch_create();
    sa2a_shuffle_t *shuffle = spill_until(self, &scratch, 0);
    finish_and_check(self, shuffle);
    sa2a_shuffle_destroy(shuffle);
    CHECK_EQ(disk.started, 0);
    scratch_remove(&scratch);
}
