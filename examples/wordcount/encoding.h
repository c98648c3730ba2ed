/* Tells a file's encoding from its first bytes. */
#ifndef WORDCOUNT_ENCODING_H
#define WORDCOUNT_ENCODING_H

#include <stddef.h>

enum { ENCODING_SAMPLE_LEN = 512 };

/* Fails for UTF-16 and UTF-32, whose characters would be cut apart at the bytes of white space.
 * Otherwise returns the length of the UTF-8 byte-order mark, or 0. Give it the sample's length,
 * or the whole of a shorter file. */
size_t encoding_check(const char *path, const char *head, size_t len);

#endif
