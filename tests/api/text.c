/* The calls that need no communicator. */
#include "support/check.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <string.h>

Test(text, sizes_parse_in_powers_of_1024)
{
    const struct {
        const char *text;
        uint64_t bytes;
    } cases[] = {{"0", 0},
                 {"4096", 4096},
                 {"010", 10},
                 {"512B", 512},
                 {"3k", 3 << 10},
                 {"16M", 16 << 20},
                 {"16MB", 16 << 20},
                 {"16MiB", 16 << 20},
                 {"16mib", 16 << 20},
                 {"1g", 1 << 30},
                 {"5G", UINT64_C(5) << 30},
                 {"2T", UINT64_C(2) << 40},
                 {"18446744073709551615", UINT64_MAX}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        uint64_t bytes = 1;
        CHECK_OK(sa2a_parse_size(cases[i].text, &bytes));
        CHECK_THAT(bytes == cases[i].bytes, "%s was misread", cases[i].text);
    }
}

Test(text, what_is_not_a_size_is_refused_and_quoted)
{
    const char *const cases[] = {"",    "M",    "-1",     "1.5G",      "0x10",
                                 "16X", "16MM", "16MiBs", "16777216T", "18446744073709551616"};
    uint64_t bytes = 7;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        CHECK_INVALID(sa2a_parse_size(cases[i], &bytes));
        CHECK_HAS(sa2a_last_error()->text, cases[i]);
    }
    CHECK_INVALID(sa2a_parse_size(NULL, &bytes));
    CHECK_INVALID(sa2a_parse_size("1", NULL));
    CHECK_EQ(bytes, 7);
}

Test(text, every_status_has_words_of_its_own)
{
    const char *unknown = sa2a_status_string((sa2a_status_t)1000);
    for (int a = SA2A_ERR_SYSTEM; a <= SA2A_TIMEOUT; a++) {
        const char *words = sa2a_status_string((sa2a_status_t)a);
        CHECK(words[0] != '\0' && strcmp(words, unknown) != 0);
        for (int b = SA2A_ERR_SYSTEM; b < a; b++)
            CHECK(strcmp(words, sa2a_status_string((sa2a_status_t)b)) != 0);
    }
}

Test(text, the_version_is_the_projects)
{
    cr_assert_str_eq(sa2a_version(), TEST_VERSION);
    char header[32];
    snprintf(header, sizeof(header), "%d.%d.%d", SA2A_VERSION_MAJOR, SA2A_VERSION_MINOR,
             SA2A_VERSION_PATCH);
    cr_assert_str_eq(header, TEST_VERSION, "sa2a.h and CMakeLists.txt differ in their version");
}

Test(text, there_is_no_last_error_at_first)
{
    CHECK_EQ(sa2a_last_error()->status, SA2A_OK);
    CHECK_EQ(sa2a_last_error()->peer, -1);
    cr_assert_str_empty(sa2a_last_error()->text);
}
