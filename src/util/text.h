/* A string that grows. Start with a zeroed one, write to it, and check once, at the end. */
#ifndef SA2A_UTIL_TEXT_H
#define SA2A_UTIL_TEXT_H

#include "util/base.h"

typedef struct sa2a_text {
    char *bytes;
    size_t len;
    size_t room;
    bool failed; /* there was no memory for some part */
} sa2a_text_t;

SA2A_PRINTF(2, 3) void sa2a_text_add(sa2a_text_t *text, const char *format, ...);

/* Adds `string` as a JSON string, in which each byte that is not UTF-8 becomes U+FFFD. */
void sa2a_text_add_json(sa2a_text_t *text, const char *string);

/* Hands over all that was written, for free(); or frees it, if a part is missing. */
sa2a_status_t sa2a_text_finish(sa2a_text_t *text, char **string_p);

#endif
