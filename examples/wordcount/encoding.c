#include "encoding.h"

#include "fail.h"
#include "word.h"

enum { MIN_UNITS = 8 }; /* fewer could look like text by chance */

typedef struct encoding {
    const char *name;
    const char *mark;
    size_t width; /* of a code unit, and so of the mark */
    size_t low;   /* where a unit keeps its lowest byte */
} encoding_t;

static const char utf8_mark[] = "\xef\xbb\xbf";

/* UTF-32 goes first, because its little-endian mark starts with that of UTF-16. */
static const encoding_t wide_encodings[] = {
    {"UTF-32LE", "\xff\xfe\0\0", 4, 0},
    {"UTF-32BE", "\0\0\xfe\xff", 4, 3},
    {"UTF-16LE", "\xff\xfe", 2, 0},
    {"UTF-16BE", "\xfe\xff", 2, 1},
};

static bool starts_with(const char *head, size_t len, const char *mark, size_t mark_len)
{
    return len >= mark_len && memcmp(head, mark, mark_len) == 0;
}

/* With no mark, text in a Latin script still shows: nearly every unit is one byte among zeros,
 * and some of those are spaces. Words that merely hold NUL bytes are not so regular. */
static bool looks_like(const encoding_t *encoding, const char *head, size_t len)
{
    size_t n_units = (len < ENCODING_SAMPLE_LEN ? len : ENCODING_SAMPLE_LEN) / encoding->width;
    size_t n_narrow = 0;
    bool spaced = false;
    for (size_t i = 0; i < n_units; i++) {
        const char *unit = head + i * encoding->width;
        char low = unit[encoding->low];
        uint64_t others =
            load_bytes(unit, encoding->width) & ~(UINT64_C(0xff) << 8 * encoding->low);
        n_narrow += low != 0 && others == 0;
        spaced |= is_space(low) && others == 0;
    }
    return n_units >= MIN_UNITS && spaced && 4 * n_narrow >= 3 * n_units;
}

size_t encoding_check(const char *path, const char *head, size_t len)
{
    for (size_t i = 0; i < sizeof(wide_encodings) / sizeof(wide_encodings[0]); i++) {
        const encoding_t *encoding = &wide_encodings[i];
        if (starts_with(head, len, encoding->mark, encoding->width) ||
            looks_like(encoding, head, len))
            fail("%s: the text is %s; convert it with 'iconv -f %s -t UTF-8'", path, encoding->name,
                 encoding->name);
    }
    return starts_with(head, len, utf8_mark, strlen(utf8_mark)) ? strlen(utf8_mark) : 0;
}
