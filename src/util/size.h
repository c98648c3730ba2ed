/* Counts and sizes as people write them. */
#ifndef SA2A_UTIL_SIZE_H
#define SA2A_UTIL_SIZE_H

#include "util/base.h"

/* Returns what follows the digits, or NULL if there are none or too many. */
const char *sa2a_parse_digits(const char *text, uint64_t *value_p);

/* Like sa2a_parse_size(), but raises no error. */
bool sa2a_size_parse(const char *text, uint64_t *bytes_p);

typedef struct sa2a_size_text {
    char text[24];
} sa2a_size_text_t;

/* Writes `bytes` as those two read it. */
sa2a_size_text_t sa2a_size_text(uint64_t bytes);

#endif
