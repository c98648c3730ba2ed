/* Settings. Each comes from the first of these that has it: its params field, the params' list, its
 * SA2A_* variable, its default. */
#ifndef SA2A_UTIL_CONFIG_H
#define SA2A_UTIL_CONFIG_H

#include "util/error.h"

enum { SA2A_N_SETTINGS = 17 };

/* It also holds for a rank whose settings are refused, which waits to tell the others. */
#define SA2A_DEFAULT_LAUNCH_TIMEOUT_MS 300000

typedef char sa2a_setting_text_t[64];

typedef struct sa2a_config {
    sa2a_comm_params_t params; /* with every setting filled in; pointers last only for creation */
    struct {
        const char *device, *port, *gid_index, *traffic_class; /* likewise */
    } verbs;
    struct {
        const char *interfaces, *ports; /* likewise */
    } tcp;
    uint32_t idle_trim_ms;
    sa2a_log_t log;
    bool spin_is_default;
    sa2a_setting_text_t values[SA2A_N_SETTINGS];
} sa2a_config_t;

/* Reads the environment, and warns of SA2A_* variables that are not settings. */
sa2a_status_t sa2a_config_read(const sa2a_comm_params_t *params, sa2a_config_t *config);

/* A transport's name, as SA2A_TRANSPORT takes it. */
const char *sa2a_transport_name(unsigned transport);

const char *sa2a_setting_name(size_t index);
const char *sa2a_setting_default(size_t index);
const char *sa2a_setting_help(size_t index);

#endif
