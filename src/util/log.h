/* Lines for the application's log callback. */
#ifndef SA2A_UTIL_LOG_H
#define SA2A_UTIL_LOG_H

#include "util/base.h"

typedef struct sa2a_log {
    sa2a_log_fn write; /* NULL for silence */
    void *arg;
    sa2a_log_level_t level;
} sa2a_log_t;

/* An sa2a_log_fn for those who ask for a level and give no callback. */
void sa2a_log_to_stderr(void *arg, sa2a_log_level_t level, const char *line);

SA2A_PRINTF(3, 4)
void sa2a_log(const sa2a_log_t *log, sa2a_log_level_t level, const char *format, ...);

#endif
