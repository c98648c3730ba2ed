/* Each word is one chunk, written in place. Its count is the chunk's metadata, and is left out
 * when it is 1. The library packs the chunks into frames and hands those over as they fill. */
#include "shuffle.h"

#include "collective.h"
#include "fail.h"

#include <stdlib.h>

shuffle_t shuffle_begin(sa2a_comm_t *comm, uint64_t op_id, int n_dsts, int n_srcs, bool streaming,
                        table_t *table)
{
    shuffle_t shuffle = {.n_dsts = n_dsts, .table = table};
    shuffle.ex = open_with_first(comm, op_id, n_dsts, n_srcs, streaming ? SA2A_STREAMING : 0);
    shuffle.writers = must_allocate((size_t)n_dsts, sizeof(sa2a_writer_t *));
    for (int dst = 0; dst < n_dsts; dst++)
        check(sa2a_writer_open(shuffle.ex, dst, &shuffle.writers[dst]));
    return shuffle;
}

static void count_batch(table_t *table, sa2a_batch_t *batch)
{
    sa2a_chunk_t chunks[TABLE_MAX_ADD];
    word_t words[TABLE_MAX_ADD];
    size_t n = 0;
    while (check(sa2a_batch_read(batch, chunks, TABLE_MAX_ADD, sizeof(*chunks), &n)) == SA2A_OK) {
        for (size_t i = 0; i < n; i++) {
            uint64_t count = chunks[i].meta_len ? *(const uint64_t *)chunks[i].meta : 1;
            words[i] = (word_t){chunks[i].data, chunks[i].len, count};
        }
        table_add(table, words, n);
    }
}

/* Stops at SA2A_TIMEOUT, or at SA2A_END once every source is drained. */
static void count_batches(shuffle_t *shuffle, int timeout_ms)
{
    sa2a_batch_t *batch = NULL;
    while (check(sa2a_extract(shuffle->ex, SA2A_ANY_SOURCE, timeout_ms, &batch)) == SA2A_OK) {
        count_batch(shuffle->table, batch);
        sa2a_batch_release(batch);
    }
}

void shuffle_receive(shuffle_t *shuffle)
{
    count_batches(shuffle, 0);
}

/* A streaming sender gets room when its receiver extracts. That rank may be out of room for this
 * one at the same moment, so a rank that waits to write must go on reading. */
static void wait_for_room(shuffle_t *shuffle, int dst)
{
    for (int other = 0; other < shuffle->n_dsts; other++)
        check(sa2a_writer_flush(shuffle->writers[other]));
    uint32_t events = 0;
    check(sa2a_exchange_poll(shuffle->ex, SA2A_READABLE | SA2A_WRITABLE, SA2A_ANY_PEER, dst,
                             SA2A_FOREVER, &events));
    if (events & SA2A_READABLE)
        shuffle_receive(shuffle);
}

void shuffle_send(shuffle_t *shuffle, int dst, word_t word)
{
    sa2a_writer_t *writer = shuffle->writers[dst];
    size_t meta_len = word.count == 1 ? 0 : sizeof(word.count);
    void *room = NULL;
    while (check(sa2a_writer_reserve(writer, &word.count, meta_len, word.len, &room)) == SA2A_AGAIN)
        wait_for_room(shuffle, dst);
    memcpy(room, word.bytes, word.len);
    check(sa2a_writer_commit(writer, word.len));
}

void shuffle_end(shuffle_t *shuffle)
{
    for (int dst = 0; dst < shuffle->n_dsts; dst++)
        check(sa2a_writer_close(shuffle->writers[dst]));
    free(shuffle->writers);
    check(sa2a_insert_finished(shuffle->ex));
    count_batches(shuffle, SA2A_FOREVER);
    complete_and_destroy(shuffle->ex);
}
