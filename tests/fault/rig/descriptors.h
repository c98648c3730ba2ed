/* Counts this process's descriptors. */
#ifndef TEST_FAULT_DESCRIPTORS_H
#define TEST_FAULT_DESCRIPTORS_H

typedef struct descriptors {
    int n_open;
    int n_inheritable;
    char inheritable[400]; /* what they are, as far as that fits */
} descriptors_t;

descriptors_t descriptors_count(void);

#endif
