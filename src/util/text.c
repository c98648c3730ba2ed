#include "util/text.h"

#include "util/error.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

static bool make_room(sa2a_text_t *text, size_t len)
{
    if (text->room - text->len > len)
        return true;
    size_t room = 2 * (text->len + len + 1);
    char *bytes = realloc(text->bytes, room);
    if (bytes == NULL)
        return false;
    text->bytes = bytes;
    text->room = room;
    return true;
}

/* open_memstream() is not used, because glibc's drops bytes in silence when it cannot grow. */
void sa2a_text_add(sa2a_text_t *text, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    int len = vsnprintf(NULL, 0, format, args);
    va_end(args);
    if (len < 0 || !make_room(text, (size_t)len)) {
        text->failed = true;
        return;
    }
    va_start(args, format);
    vsnprintf(text->bytes + text->len, text->room - text->len, format, args);
    va_end(args);
    text->len += (size_t)len;
}

/* Returns the length of the UTF-8 character at `bytes`, or 0 if there is none. mbrlen() would
 * depend on the host program's locale. */
static int character_len(const uint8_t *bytes)
{
    static const uint32_t least[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    if (bytes[0] < 0x80)
        return 1;
    if (bytes[0] < 0xc0 || bytes[0] >= 0xf8)
        return 0;
    int len = bytes[0] < 0xe0 ? 2 : bytes[0] < 0xf0 ? 3 : 4;
    uint32_t code = bytes[0] & (0x7fU >> len);
    for (int i = 1; i < len; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (bytes[i] & 0x3fU);
    }
    bool surrogate = code >= 0xd800 && code <= 0xdfff;
    return code >= least[len] && code <= 0x10ffff && !surrogate ? len : 0;
}

void sa2a_text_add_json(sa2a_text_t *text, const char *string)
{
    sa2a_text_add(text, "\"");
    for (const char *c = string; *c != '\0';) {
        int len = character_len((const uint8_t *)c);
        if (len == 0)
            sa2a_text_add(text, "\\ufffd");
        else if ((uint8_t)*c < ' ')
            sa2a_text_add(text, "\\u%04x", (unsigned)*c);
        else
            sa2a_text_add(text, "%s%.*s", *c == '"' || *c == '\\' ? "\\" : "", len, c);
        c += len > 0 ? len : 1;
    }
    sa2a_text_add(text, "\"");
}

sa2a_status_t sa2a_text_finish(sa2a_text_t *text, char **string_p)
{
    if (text->failed) {
        free(text->bytes);
        return SA2A_FAIL_NO_MEMORY("a text");
    }
    *string_p = text->bytes;
    return SA2A_OK;
}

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
