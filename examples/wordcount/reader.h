/* Reads a range of one file in blocks of whole words. */
#ifndef WORDCOUNT_READER_H
#define WORDCOUNT_READER_H

#include "split.h"

#define READER_TO_EOF UINT64_MAX

typedef struct reader {
    const char *path;
    int fd;
    uint64_t offset, end; /* what is still to be read */
    char *buffer;
    size_t capacity;
    size_t given, filled; /* between these lies the start of a word that the last block cut off */
} reader_t;

/* Opens the bytes from `begin` up to `end`. Where either lies inside the file, it moves on to the
 * next white space, so ranges that adjoin have each word once. Only a whole file may be a pipe. */
reader_t reader_open(const char *path, uint64_t begin, uint64_t end);

/* Gives the next block, valid until the next call, or returns false. */
bool reader_next(reader_t *reader, text_t *block);

void reader_close(reader_t *reader);

static inline bool is_stdin(const char *path)
{
    return strcmp(path, "-") == 0;
}

#endif
