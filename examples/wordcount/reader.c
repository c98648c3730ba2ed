#include "reader.h"

#include "encoding.h"
#include "fail.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

enum { BLOCK_LEN = 128 * 1024, PROBE_LEN = 4096 };

static _Noreturn void fail_to_read(const reader_t *reader)
{
    fail("%s: %s", reader->path, strerror(errno));
}

static void seek(const reader_t *reader, uint64_t offset)
{
    if (lseek(reader->fd, (off_t)offset, SEEK_SET) < 0)
        fail_to_read(reader);
}

/* Returns less than `len` only at the end of the file. */
static size_t read_fully(const reader_t *reader, char *into, size_t len)
{
    size_t done = 0;
    while (done < len) {
        ssize_t n = read(reader->fd, into + done, len - done);
        if (n == 0)
            break;
        if (n > 0)
            done += (size_t)n;
        else if (errno != EINTR)
            fail_to_read(reader);
    }
    return done;
}

/* Returns the offset of the first white space from `offset` on, or `limit` if none is before it. */
static uint64_t find_space(const reader_t *reader, uint64_t offset, uint64_t limit)
{
    char probe[PROBE_LEN];
    seek(reader, offset);
    for (size_t len = 0; (len = read_fully(reader, probe, sizeof(probe))) > 0;) {
        for (size_t i = 0; i < len; i++, offset++) {
            if (offset == limit || is_space(probe[i]))
                return offset;
        }
    }
    return limit;
}

reader_t reader_open(const char *path, uint64_t begin, uint64_t end)
{
    reader_t reader = {.path = path, .end = end};
    reader.fd = is_stdin(path) ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    if (reader.fd < 0)
        fail_to_read(&reader);
    if (begin > 0)
        reader.offset = find_space(&reader, begin, end);
    if (reader.offset == end)
        return reader; /* the range is inside a word that began earlier */
    if (end != READER_TO_EOF)
        reader.end = find_space(&reader, end, READER_TO_EOF);
    if (begin > 0 || end != READER_TO_EOF)
        seek(&reader, reader.offset);
    return reader;
}

/* Appends a block to the buffer, which grows for a word that is longer than one. */
static void fill(reader_t *reader)
{
    if (reader->capacity - reader->filled < BLOCK_LEN) {
        reader->capacity = 2 * (reader->filled + BLOCK_LEN);
        reader->buffer = must_resize(reader->buffer, reader->capacity, 1);
    }
    /* However short the range, the encoding is judged on the same sample. */
    uint64_t left = reader->end - reader->offset;
    size_t wanted = left < BLOCK_LEN - ENCODING_SAMPLE_LEN ? left + ENCODING_SAMPLE_LEN : BLOCK_LEN;
    char *block = reader->buffer + reader->filled;
    size_t len = read_fully(reader, block, wanted);
    if (reader->offset == 0)
        memset(block, ' ', encoding_check(reader->path, block, len));

    size_t kept = len < left ? len : (size_t)left;
    reader->filled += kept;
    reader->offset += kept;
    if (len < wanted)
        reader->end = reader->offset;
}

bool reader_next(reader_t *reader, text_t *block)
{
    if (reader->offset == reader->end)
        return false;
    if (reader->given > 0) {
        reader->filled -= reader->given;
        memmove(reader->buffer, reader->buffer + reader->given, reader->filled);
    }
    size_t carried = reader->filled;
    fill(reader);

    size_t len = reader->filled;
    if (reader->offset < reader->end) {
        while (len > carried && !is_space(reader->buffer[len - 1]))
            len--;
        if (len == carried)
            len = 0; /* still the same word */
    }
    reader->given = len;
    *block = (text_t){reader->buffer, len};
    return true;
}

void reader_close(reader_t *reader)
{
    close(reader->fd);
    free(reader->buffer);
}
