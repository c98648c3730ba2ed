/* For the tests only. The code under test is compiled without this folder. */
#ifndef TEST_BARE_STRING_H
#define TEST_BARE_STRING_H

#include <stddef.h>

void *memcpy(void *to, const void *from, size_t len);
void *memset(void *to, int byte, size_t len);
int memcmp(const void *a, const void *b, size_t len);

#endif
