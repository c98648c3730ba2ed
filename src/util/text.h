/* Text for people: a string that grows, and sizes such as "16MiB". */
#ifndef SA2A_UTIL_TEXT_H
#define SA2A_UTIL_TEXT_H

#include "util/base.h"

/* Start with a zeroed one and add to it. A failure is reported only by sa2a_text_finish(). */
typedef struct sa2a_text {
    char *bytes;
    size_t len;
    size_t room;
    bool failed; /* there was no memory for some part */
} sa2a_text_t;

SA2A_PRINTF(2, 3) void sa2a_text_add(sa2a_text_t *text, const char *format, ...);

/* Adds `string` as a JSON string, in which each byte that is not UTF-8 becomes U+FFFD. */
void sa2a_text_add_json(sa2a_text_t *text, const char *string);

/* Gives the caller the string to free, or fails and frees it if a part could not be added. */
sa2a_status_t sa2a_text_finish(sa2a_text_t *text, char **string_p);

/* Returns what follows the digits, or NULL if there are none or too many. */
const char *sa2a_parse_digits(const char *text, uint64_t *value_p);

/* Parses as sa2a_parse_size() does, but leaves the thread's last error alone. */
bool sa2a_size_parse(const char *text, uint64_t *bytes_p);

typedef struct sa2a_size_text {
    char text[24];
} sa2a_size_text_t;

/* Formats `bytes` so that sa2a_parse_size() reads it back exactly. */
sa2a_size_text_t sa2a_size_text(uint64_t bytes);

#endif
