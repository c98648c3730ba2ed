/* Counts instructions exactly, by single-stepping a child process. */
#ifndef TEST_LIMITS_STEPS_H
#define TEST_LIMITS_STEPS_H

/* Runs `body` in a child, and returns the instructions between its two calls of steps_mark(). */
int steps_count(void (*body)(int size), int size);
void steps_mark(void);

#endif
