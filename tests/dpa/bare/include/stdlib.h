/* For the tests only. The code under test is compiled without this folder. */
#ifndef TEST_BARE_STDLIB_H
#define TEST_BARE_STDLIB_H

void free(void *memory);

#endif
