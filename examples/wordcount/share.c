#include "share.h"

#include "fail.h"

#include <errno.h>
#include <sys/stat.h>

void share_measure(char *const *paths, size_t n_files, uint64_t *sizes)
{
    for (size_t i = 0; i < n_files; i++) {
        struct stat status = {0};
        if (!is_stdin(paths[i]) && stat(paths[i], &status) != 0)
            fail("%s: %s", paths[i], strerror(errno));
        if (S_ISDIR(status.st_mode))
            fail("%s: %s", paths[i], strerror(EISDIR));
        sizes[i] = S_ISREG(status.st_mode) ? (uint64_t)status.st_size : 0;
    }
}

/* total * rank / n_ranks, without overflow. */
static uint64_t share_start(uint64_t total, uint64_t rank, uint64_t n_ranks)
{
    return total / n_ranks * rank + total % n_ranks * rank / n_ranks;
}

share_t share_of(char *const *paths, const uint64_t *sizes, size_t n_files, int rank, int n_ranks)
{
    uint64_t total = 0;
    for (size_t i = 0; i < n_files; i++)
        total += sizes[i];
    return (share_t){.paths = paths,
                     .sizes = sizes,
                     .n_files = n_files,
                     .begin = share_start(total, (uint64_t)rank, (uint64_t)n_ranks),
                     .end = share_start(total, (uint64_t)rank + 1, (uint64_t)n_ranks),
                     .reads_unsized = rank == 0};
}

static uint64_t clamp(uint64_t value, uint64_t min, uint64_t max)
{
    return value < min ? min : value > max ? max : value;
}

/* Moves on by one file, and opens it if some of it is this rank's. */
static void visit_next_file(share_t *share)
{
    const char *path = share->paths[share->next_file];
    uint64_t size = share->sizes[share->next_file++];
    uint64_t start = share->next_offset;
    share->next_offset += size;

    uint64_t begin = clamp(share->begin, start, start + size) - start;
    uint64_t end = clamp(share->end, start, start + size) - start;
    share->reading = size > 0 ? begin < end : share->reads_unsized;
    /* Whoever has the last byte reads on, since a file may hold more than its size says. */
    if (share->reading)
        share->reader = reader_open(path, begin, end < size ? end : READER_TO_EOF);
}

bool share_next(share_t *share, text_t *block)
{
    while (!share->reading || !reader_next(&share->reader, block)) {
        if (share->reading)
            reader_close(&share->reader);
        share->reading = false;
        if (share->next_file == share->n_files)
            return false;
        visit_next_file(share);
    }
    share->bytes_read += block->len;
    return true;
}
