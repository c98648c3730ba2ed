/* As much of Criterion as the verbs core's tests use. */
#ifndef TEST_BARE_CRITERION_H
#define TEST_BARE_CRITERION_H

#include "support/check.h"

#include <string.h>

typedef struct bare_test {
    const char *name;
    void (*body)(void);
} bare_test_t;

#define Test(suite, name)                                                                      \
    static void suite##_##name(void);                                                          \
    __attribute__((used,                                                                       \
                   section("bare_tests"))) static const bare_test_t suite##_##name##_entry = { \
        #suite "/" #name, suite##_##name};                                                     \
    static void suite##_##name(void)

#define cr_assert_null(pointer) CHECK((pointer) == NULL)
#define cr_assert_str_eq(text, expected) CHECK(bare_same_text(text, expected))

bool bare_same_text(const char *text, const char *expected);

#endif
