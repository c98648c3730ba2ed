#include "shuffle/file.h"

#include "shuffle/checksum.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/uio.h>
#include <unistd.h>

/* Reading a partition can cost a whole block of each run, and each block costs an index entry. A
 * payload of this size has a block to itself, and is written from where it is. */
#define BLOCK_BYTES (16 * KIB)

/* Blocks are gathered into writes of this size. */
#define WRITE_BYTES MIB
#define MOST_SEGMENTS (2 * WRITE_BYTES / BLOCK_BYTES + 2)
#define STAGING_BYTES (WRITE_BYTES + SA2A_SHUFFLE_MAX_META_LEN + 2 * BLOCK_BYTES)

/* In a block, this is followed by the metadata, and then by the payload at its alignment. */
typedef struct record {
    uint64_t order, len;
    uint32_t partition, meta_len;
} record_t;

typedef struct block {
    uint64_t offset, len;
    uint64_t checksum;
    uint64_t first_order;
    uint32_t first_partition, last_partition;
    uint32_t staged_len; /* the rest was written directly */
} block_t;

typedef struct sa2a_run_cursor {
    struct run *run;
    const block_t *block;
    sa2a_piece_memory_t *loaded; /* the block's bytes, or NULL until they are needed */
    size_t position;             /* of the next record in the block */
    uint64_t order;              /* that record's */
} cursor_t;

typedef struct run {
    block_t *blocks;
    size_t n_blocks;

    /* Where a reader last stopped inside a block. Partitions are usually read in ascending order,
     * and then no block is read or searched twice. */
    cursor_t bookmark;
    uint32_t bookmark_partition; /* no record before the bookmark has a later partition */

    /* Some partitions that a reader found the run not to have: the first in the high half, and
     * their count in the low. A gap is true for ever, so its accesses need no order. */
    _Atomic uint64_t gap;
} run_t;

struct sa2a_spill_file {
    int fd;
    char *directory;
    size_t alignment;
    sa2a_spill_usage_t usage;
    run_t *runs;
    size_t n_runs;
    pthread_mutex_t bookmarks_lock;

    /* These are used while a run is written. The open block is the last bytes that are staged. */
    uint8_t *staging;
    size_t staged;
    block_t open;
    struct iovec segments[MOST_SEGMENTS]; /* the closed blocks that have yet to be written */
    size_t n_segments, unwritten;
    const uint8_t *payloads[MOST_SEGMENTS]; /* of those blocks, where they are not staged */
    size_t n_payloads, n_blocks;
};

static sa2a_status_t fail_errno(const char *verb, const char *directory)
{
    char text[128];
    return FAIL(SA2A_ERR_SYSTEM, "cannot %s a spill file: %s, in %s", verb,
                strerror_r(errno, text, sizeof(text)), directory);
}

sa2a_status_t sa2a_spill_file_create(const char *directory, size_t alignment,
                                     sa2a_spill_file_t **file_p)
{
    sa2a_spill_file_t *file = malloc(sizeof(*file));
    if (file == NULL)
        return FAIL_NO_MEMORY("a spill file");
    *file = (sa2a_spill_file_t){-1, strdup(directory), alignment,
                                .bookmarks_lock = PTHREAD_MUTEX_INITIALIZER};

    /* O_TMPFILE would save a call, but the network file systems that clusters use lack it. */
    char *path = NULL;
    sa2a_status_t status = SA2A_OK;
    if (file->directory == NULL || asprintf(&path, "%s/sa2a-spill-XXXXXX", directory) < 0) {
        sa2a_spill_file_destroy(file);
        return FAIL_NO_MEMORY("a spill file");
    }
    if ((file->fd = mkostemp(path, O_CLOEXEC)) < 0 || unlink(path) != 0) {
        status = fail_errno("make", directory);
        sa2a_spill_file_destroy(file);
    } else {
        *file_p = file;
    }
    free(path);
    return status;
}

void sa2a_spill_file_destroy(sa2a_spill_file_t *file)
{
    if (file == NULL)
        return;
    for (size_t i = 0; i < file->n_runs; i++) {
        sa2a_piece_memory_unref(file->runs[i].bookmark.loaded);
        free(file->runs[i].blocks);
    }
    if (file->fd >= 0)
        close(file->fd);
    free(file->runs);
    free(file->staging);
    free(file->directory);
    free(file);
}

const sa2a_spill_usage_t *sa2a_spill_file_usage(const sa2a_spill_file_t *file)
{
    return &file->usage;
}

int sa2a_spill_file_descriptor(const sa2a_spill_file_t *file)
{
    return file->fd;
}

/* ---- The layout of a block ---- */

static size_t payload_position(const sa2a_spill_file_t *file, size_t position, size_t meta_len)
{
    return align_up(position + sizeof(record_t) + meta_len, file->alignment);
}

static size_t next_position(const sa2a_spill_file_t *file, size_t position, const record_t *record)
{
    return align_up(payload_position(file, position, record->meta_len) + record->len, 8);
}

static uint64_t checksum(const block_t *block, const uint8_t *staged, const uint8_t *rest)
{
    uint64_t (*hash)(const void *, size_t, uint64_t) = sa2a_checksum;
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2"))
        hash = sa2a_checksum_avx2;
#endif
    uint64_t sum = hash(staged, block->staged_len, 0);
    size_t rest_len = block->len - block->staged_len;
    return rest_len > 0 ? hash(rest, rest_len, sum) : sum;
}

/* ---- Writing ---- */

/* This comes before the write, which then finds the bytes in the cache and their pages mapped. The
 * kernel copies again after a fault. */
static void sum_unwritten(sa2a_spill_file_t *file)
{
    const run_t *run = &file->runs[file->n_runs - 1];
    const uint8_t *staged = file->staging, *const *payload = file->payloads;
    for (size_t i = run->n_blocks - file->n_blocks; i < run->n_blocks; i++) {
        block_t *block = &run->blocks[i];
        block->checksum =
            checksum(block, staged, block->len > block->staged_len ? *payload++ : NULL);
        staged += block->staged_len;
    }
}

static sa2a_status_t flush(sa2a_spill_file_t *file)
{
    sum_unwritten(file);
    for (struct iovec *next = file->segments; file->unwritten > 0;) {
        int count = (int)(file->segments + file->n_segments - next);
        ssize_t n = pwritev(file->fd, next, count, (off_t)file->usage.bytes);
        if (n < 0)
            return fail_errno("write", file->directory);
        size_t done = (size_t)n;
        file->unwritten -= done;
        file->usage.bytes += done;
        file->usage.writes++;
        for (; file->unwritten > 0 && done >= next->iov_len; next++)
            done -= next->iov_len;
        if (file->unwritten > 0)
            *next = (struct iovec){(uint8_t *)next->iov_base + done, next->iov_len - done};
    }
    file->staged = file->n_segments = file->n_payloads = file->n_blocks = 0;
    return SA2A_OK;
}

/* Adds bytes to the next write. */
static void gather(sa2a_spill_file_t *file, const uint8_t *data, size_t len)
{
    struct iovec *last = file->n_segments > 0 ? &file->segments[file->n_segments - 1] : NULL;
    if (last == NULL || (uint8_t *)last->iov_base + last->iov_len != data) {
        assert(file->n_segments < MOST_SEGMENTS);
        last = &file->segments[file->n_segments++];
        memcpy(&last->iov_base, &data, sizeof(data)); /* it is not const, but is only read */
        last->iov_len = 0;
    }
    last->iov_len += len;
    file->unwritten += len;
}

/* Ends the open block, with `len` bytes that are not staged. */
static sa2a_status_t close_block(sa2a_spill_file_t *file, const uint8_t *data, size_t len)
{
    run_t *run = &file->runs[file->n_runs - 1];
    block_t *blocks = grow_array(run->blocks, run->n_blocks, sizeof(*blocks));
    if (blocks == NULL)
        return FAIL_NO_MEMORY("the index of a spill file");
    run->blocks = blocks;
    file->usage.index_bytes += sizeof(*blocks);

    block_t *block = &blocks[run->n_blocks++];
    size_t start = file->staged - file->open.staged_len;
    *block = file->open;
    block->offset = file->usage.bytes + file->unwritten;
    block->len = block->staged_len + len;
    file->n_blocks++;
    file->open.staged_len = 0;
    gather(file, file->staging + start, block->staged_len);
    if (len > 0)
        gather(file, file->payloads[file->n_payloads++] = data, len);
    return file->unwritten >= WRITE_BYTES ? flush(file) : SA2A_OK;
}

/* Small chunks lie all over their batches, so the next is fetched while one is staged. */
static void prefetch_chunk(const sa2a_held_chunk_t *chunk)
{
    if (chunk == NULL)
        return;
    __builtin_prefetch(chunk->next);
    for (size_t at = 0; at < smaller(chunk->len, 2 * KIB); at += 64)
        __builtin_prefetch(chunk->data + at);
}

/* Adds bytes to the open block, and then zeros until it is `end` bytes long. */
static void stage(sa2a_spill_file_t *file, const void *data, size_t len, size_t end)
{
    size_t padded = end - file->open.staged_len;
    assert(len <= padded && file->staged + padded <= STAGING_BYTES);
    memcpy(file->staging + file->staged, data, len);
    memset(file->staging + file->staged + len, 0, padded - len);
    file->staged += padded;
    file->open.staged_len = (uint32_t)end;
}

sa2a_status_t sa2a_spill_file_begin_run(sa2a_spill_file_t *file)
{
    run_t *runs = grow_array(file->runs, file->n_runs, sizeof(*runs));
    if (runs != NULL)
        file->runs = runs;
    if (runs == NULL || (file->staging = malloc(STAGING_BYTES)) == NULL)
        return FAIL_NO_MEMORY("spilling");
    runs[file->n_runs++] = (run_t){NULL};
    return SA2A_OK;
}

sa2a_status_t sa2a_spill_file_append(sa2a_spill_file_t *file, const sa2a_held_chunk_t *chunk)
{
    record_t record = {chunk->memory->order, chunk->len, chunk->partition, chunk->meta_len};
    block_t *open = &file->open;
    sa2a_status_t status;
    if (open->staged_len > 0 && next_position(file, open->staged_len, &record) > BLOCK_BYTES &&
        (status = close_block(file, NULL, 0)) != SA2A_OK)
        return status;

    prefetch_chunk(chunk->next);
    size_t position = open->staged_len;
    if (position == 0)
        *open = (block_t){.first_order = record.order, .first_partition = record.partition};
    open->last_partition = record.partition;
    stage(file, &record, sizeof(record), position + sizeof(record));
    stage(file, chunk->meta, chunk->meta_len, payload_position(file, position, chunk->meta_len));
    if (chunk->len >= BLOCK_BYTES)
        return close_block(file, chunk->data, chunk->len);
    stage(file, chunk->data, chunk->len, next_position(file, position, &record));
    return SA2A_OK;
}

sa2a_status_t sa2a_spill_file_end_run(sa2a_spill_file_t *file)
{
    sa2a_status_t status = file->open.staged_len > 0 ? close_block(file, NULL, 0) : SA2A_OK;
    if (status != SA2A_OK || (status = flush(file)) != SA2A_OK)
        return status;
    run_t *run = &file->runs[file->n_runs - 1];
    run->blocks = fit_array(run->blocks, run->n_blocks, sizeof(block_t));
    free(file->staging);
    file->staging = NULL;
    return SA2A_OK;
}

/* ---- Reading a run ---- */

static sa2a_status_t read_block(const sa2a_spill_file_t *file, const block_t *block, uint8_t *bytes)
{
    size_t done = 0;
    for (ssize_t n = 1; done < block->len && n != 0;) {
        n = pread(file->fd, bytes + done, block->len - done, (off_t)(block->offset + done));
        if (n < 0 && errno != EINTR)
            return fail_errno("read", file->directory);
        done += n > 0 ? (size_t)n : 0;
    }
    if (done < block->len || checksum(block, bytes, bytes + block->staged_len) != block->checksum)
        return FAIL(SA2A_ERR_SYSTEM,
                    "a spill file is damaged: the block at byte %" PRIu64 " %s, in %s",
                    block->offset, done < block->len ? "is cut short" : "has a wrong checksum",
                    file->directory);
    return SA2A_OK;
}

/* Gives a cursor at the start of a block that block's bytes. */
static sa2a_status_t load(const sa2a_merge_t *merge, cursor_t *cursor)
{
    const run_t *run = cursor->run;
    pthread_mutex_lock(&merge->file->bookmarks_lock);
    if (run->bookmark.block == cursor->block)
        cursor->loaded = sa2a_piece_memory_ref(run->bookmark.loaded);
    pthread_mutex_unlock(&merge->file->bookmarks_lock);
    if (cursor->loaded != NULL)
        return SA2A_OK;

    sa2a_piece_memory_t *memory = sa2a_piece_memory_create(cursor->block->len);
    if (memory == NULL)
        return FAIL_NO_MEMORY("a piece from the spill file");
    sa2a_status_t status = read_block(merge->file, cursor->block, memory->bytes);
    if (status == SA2A_OK)
        cursor->loaded = memory;
    else
        sa2a_piece_memory_unref(memory);
    return status;
}

static record_t record_at(const cursor_t *cursor)
{
    record_t record;
    memcpy(&record, cursor->loaded->bytes + cursor->position, sizeof(record));
    return record;
}

static void note_gap(run_t *run, uint32_t first, uint32_t end)
{
    atomic_store_explicit(&run->gap, (uint64_t)first << 32 | (end - first), memory_order_relaxed);
}

static bool is_in_gap(run_t *run, uint32_t partition)
{
    uint64_t gap = atomic_load_explicit(&run->gap, memory_order_relaxed);
    return partition - (uint32_t)(gap >> 32) < (uint32_t)gap;
}

/* `block` may be the end of the run's blocks. */
static uint32_t first_partition(const run_t *run, const block_t *block)
{
    return block < run->blocks + run->n_blocks ? block->first_partition : SA2A_MAX_PARTITIONS;
}

/* Looks at the record that the cursor has come to. If that is past the partition, this returns
 * false, and the cursor holds no memory. */
static bool settle(const sa2a_merge_t *merge, cursor_t *cursor)
{
    run_t *run = cursor->run;
    if (cursor->position >= cursor->block->len) {
        sa2a_piece_memory_unref(cursor->loaded);
        const block_t *next = cursor->block + 1;
        bool more = first_partition(run, next) == merge->partition;
        if (!more)
            note_gap(run, merge->partition + 1, first_partition(run, next));
        *cursor = (cursor_t){run, next, .order = more ? next->first_order : 0};
        return more;
    }
    record_t record = record_at(cursor);
    cursor->order = record.order;
    if (record.partition == merge->partition)
        return true;

    note_gap(run, merge->partition + 1, record.partition);
    pthread_mutex_lock(&merge->file->bookmarks_lock);
    sa2a_piece_memory_t *replaced = run->bookmark.loaded;
    run->bookmark = *cursor;
    run->bookmark_partition = merge->partition;
    pthread_mutex_unlock(&merge->file->bookmarks_lock);
    sa2a_piece_memory_unref(replaced);
    return false;
}

/* Returns the first block that does not end before the partition, or the end of the blocks. */
static const block_t *find_block(const run_t *run, uint32_t partition)
{
    size_t low = 0;
    for (size_t high = run->n_blocks; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (run->blocks[middle].last_partition < partition)
            low = middle + 1;
        else
            high = middle;
    }
    return run->blocks + low;
}

/* Copies the bookmark, if the partition would begin after it and in its block. */
static bool resume(const sa2a_merge_t *merge, const run_t *run, cursor_t *cursor)
{
    pthread_mutex_lock(&merge->file->bookmarks_lock);
    bool resumes = run->bookmark.loaded != NULL && merge->partition > run->bookmark_partition &&
                   merge->partition <= run->bookmark.block->last_partition;
    if (resumes) {
        *cursor = run->bookmark;
        sa2a_piece_memory_ref(cursor->loaded);
    }
    pthread_mutex_unlock(&merge->file->bookmarks_lock);
    return resumes;
}

/* Puts a cursor on the partition's first record in `run`. SA2A_END: the run has none. */
static sa2a_status_t seek(const sa2a_merge_t *merge, run_t *run, cursor_t *cursor)
{
    if (!resume(merge, run, cursor)) {
        const block_t *block = find_block(run, merge->partition);
        if (first_partition(run, block) > merge->partition) {
            note_gap(run, merge->partition, first_partition(run, block));
            return SA2A_END;
        }
        *cursor = (cursor_t){run, block, .order = block->first_order};

        /* A large chunk is first in its block, so it is never loaded before its turn. */
        if (block->first_partition == merge->partition)
            return SA2A_OK;
        sa2a_status_t status = load(merge, cursor);
        if (status != SA2A_OK)
            return status;
    }
    for (record_t record; (record = record_at(cursor)).partition < merge->partition;)
        cursor->position = next_position(merge->file, cursor->position, &record);
    return settle(merge, cursor) ? SA2A_OK : SA2A_END;
}

/* ---- Merging the runs ---- */

static void sift_down(sa2a_merge_t *merge, size_t parent)
{
    cursor_t *heap = merge->heap;
    for (size_t child; (child = 2 * parent + 1) < merge->n_cursors; parent = child) {
        child += child + 1 < merge->n_cursors && heap[child + 1].order < heap[child].order;
        if (heap[parent].order < heap[child].order)
            return;
        cursor_t lower = heap[child];
        heap[child] = heap[parent];
        heap[parent] = lower;
    }
}

sa2a_status_t sa2a_merge_open(sa2a_merge_t *merge, sa2a_spill_file_t *file, uint32_t partition)
{
    *merge = (sa2a_merge_t){file, partition};
    if (file->n_runs > 0 && (merge->heap = malloc(file->n_runs * sizeof(cursor_t))) == NULL)
        return FAIL_NO_MEMORY("a partition");
    for (size_t i = 0; i < file->n_runs; i++) {
        if (is_in_gap(&file->runs[i], partition))
            continue;
        sa2a_status_t status = seek(merge, &file->runs[i], &merge->heap[merge->n_cursors]);
        if (status < 0)
            return status;
        merge->n_cursors += status == SA2A_OK;
    }
    for (size_t i = merge->n_cursors / 2; i-- > 0;)
        sift_down(merge, i);
    return SA2A_OK;
}

void sa2a_merge_close(sa2a_merge_t *merge)
{
    for (size_t i = 0; i < merge->n_cursors; i++)
        sa2a_piece_memory_unref(merge->heap[i].loaded);
    free(merge->heap);
}

uint64_t sa2a_merge_order(const sa2a_merge_t *merge)
{
    return merge->n_cursors > 0 ? merge->heap[0].order : UINT64_MAX;
}

sa2a_status_t sa2a_merge_next(sa2a_merge_t *merge, sa2a_piece_t *piece)
{
    assert(merge->n_cursors > 0);
    cursor_t *cursor = &merge->heap[0];
    sa2a_status_t status = cursor->loaded != NULL ? SA2A_OK : load(merge, cursor);
    if (status != SA2A_OK)
        return status;

    record_t record = record_at(cursor);
    const uint8_t *bytes = cursor->loaded->bytes;
    *piece =
        (sa2a_piece_t){{bytes + cursor->position + sizeof(record), record.meta_len,
                        bytes + payload_position(merge->file, cursor->position, record.meta_len),
                        record.len, SA2A_MEMORY_HOST, -1},
                       sa2a_order_source(record.order),
                       sa2a_piece_memory_ref(cursor->loaded)};
    cursor->position = next_position(merge->file, cursor->position, &record);
    if (!settle(merge, cursor))
        *cursor = merge->heap[--merge->n_cursors];
    sift_down(merge, 0);
    return SA2A_OK;
}
