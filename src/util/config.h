/* Settings. Each comes from the first of these that has it: its params field, the params' list, its
 * SA2A_* variable, its default. */
#ifndef SA2A_UTIL_CONFIG_H
#define SA2A_UTIL_CONFIG_H

#include "util/error.h"

enum { SA2A_N_SETTINGS = 18 };

/* It also holds for a rank whose settings are refused, which waits to tell the others. */
#define SA2A_DEFAULT_LAUNCH_TIMEOUT_MS 300000

typedef char sa2a_setting_text_t[64];

typedef struct sa2a_config {
    sa2a_comm_params_t params; /* with every setting filled in; pointers last only for creation */
    struct {
        const char *device, *port, *gid_index, *traffic_class;
    } verbs;
    struct {
        const char *interfaces, *ports;
    } tcp;
    uint32_t idle_trim_ms;
    enum { SA2A_DIRECT_ON = 1, SA2A_DIRECT_OFF, SA2A_DIRECT_AUTO } cuda_direct;
    sa2a_log_t log;
    bool spin_is_default;
    sa2a_setting_text_t values[SA2A_N_SETTINGS]; /* of the settings that are not texts */
} sa2a_config_t;

/* Reads the environment, and warns of SA2A_* variables that are not settings. */
sa2a_status_t sa2a_config_read(const sa2a_comm_params_t *params, sa2a_config_t *config);

/* The texts of `verbs` and `tcp` belong to the params or the environment. A copy has its own, which
 * lie in `texts`. That needs room for sa2a_config_texts_size() bytes. */
size_t sa2a_config_texts_size(const sa2a_config_t *config);
void sa2a_config_copy(const sa2a_config_t *config, sa2a_config_t *copy, char *texts);

/* A setting's value, as its variable would give it. */
const char *sa2a_config_value(const sa2a_config_t *config, size_t index);

/* A transport's name, as SA2A_TRANSPORT takes it. */
const char *sa2a_transport_name(unsigned transport);

const char *sa2a_setting_name(size_t index);
const char *sa2a_setting_default(size_t index);
const char *sa2a_setting_help(size_t index);

#endif
