#include "util/size.h"

#include "util/error.h"

#include <inttypes.h>
#include <stdio.h>
#include <strings.h>

static const char units[] = "KMGT";

const char *sa2a_parse_digits(const char *text, uint64_t *value_p)
{
    const char *c = text;
    uint64_t value = 0;
    for (; *c >= '0' && *c <= '9'; c++) {
        if (__builtin_mul_overflow(value, 10U, &value) ||
            __builtin_add_overflow(value, (uint64_t)(*c - '0'), &value))
            return NULL;
    }
    *value_p = value;
    return c == text ? NULL : c;
}

bool sa2a_size_parse(const char *text, uint64_t *bytes_p)
{
    uint64_t value;
    const char *suffix = sa2a_parse_digits(text, &value);
    if (suffix == NULL)
        return false;

    unsigned shift = 0;
    for (unsigned i = 0; units[i] != '\0' && shift == 0; i++) {
        if (strncasecmp(suffix, &units[i], 1) == 0) {
            shift = 10 * (i + 1);
            suffix += strcasecmp(suffix + 1, "ib") == 0 ? 2 : 1;
        }
    }
    if ((*suffix != '\0' && strcasecmp(suffix, "b") != 0) || value > UINT64_MAX >> shift)
        return false;
    *bytes_p = value << shift;
    return true;
}

sa2a_status_t sa2a_parse_size(const char *text, uint64_t *bytes_p)
{
    if (text == NULL || bytes_p == NULL)
        return SA2A_FAIL(SA2A_ERR_INVALID, "the text and the output must not be NULL");
    if (!sa2a_size_parse(text, bytes_p))
        return SA2A_FAIL(SA2A_ERR_INVALID, "'%.64s' is not a size such as 4096, 16M, 16MiB or 1g",
                         text);
    return SA2A_OK;
}

sa2a_size_text_t sa2a_size_text(uint64_t bytes)
{
    sa2a_size_text_t out;
    int unit = -1;
    for (; bytes != 0 && bytes % 1024 == 0 && units[unit + 1] != '\0'; unit++)
        bytes /= 1024;
    if (unit < 0)
        snprintf(out.text, sizeof(out.text), "%" PRIu64 "B", bytes);
    else
        snprintf(out.text, sizeof(out.text), "%" PRIu64 "%ciB", bytes, units[unit]);
    return out;
}
