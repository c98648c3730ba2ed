/* A rank's share of the input: an equal part of the bytes of all the files, laid end to end. */
#ifndef WORDCOUNT_SHARE_H
#define WORDCOUNT_SHARE_H

#include "reader.h"

typedef struct share {
    char *const *paths;
    const uint64_t *sizes;
    size_t n_files;
    uint64_t begin, end; /* of its bytes, among those of all the files */
    bool reads_unsized;  /* it also has the whole of each file that has no size */

    size_t next_file;
    uint64_t next_offset; /* where that file starts */
    bool reading;
    reader_t reader;
    uint64_t bytes_read;
} share_t;

/* Finds the files' sizes, and fails for a missing file or a directory. One that cannot be divided,
 * such as a pipe or a file in /proc, gets 0, and rank 0 will read all of it. */
void share_measure(char *const *paths, size_t n_files, uint64_t *sizes);

/* Keeps `paths` and `sizes`, which must be the same on all ranks. */
share_t share_of(char *const *paths, const uint64_t *sizes, size_t n_files, int rank, int n_ranks);

/* Gives the next block of whole words, valid until the next call, or returns false. */
bool share_next(share_t *share, text_t *block);

#endif
