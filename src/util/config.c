#include "util/config.h"

#include "util/error.h"
#include "util/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

typedef enum setting_kind { CHOICE, NUMBER, SIZE, TEXT } setting_kind_t;

typedef struct setting {
    const char *name;
    const char *fallback;
    const char *help;
    size_t offset;
    setting_kind_t kind;
    const char *choices; /* CHOICE: the values 1, 2 ..., each as words joined by '/' */
    uint64_t least;      /* NUMBER, SIZE */
} setting_t;

#define FIELD(name) offsetof(sa2a_config_t, params.name)
#define VERBS(name) offsetof(sa2a_config_t, verbs.name)
#define TCP(name) offsetof(sa2a_config_t, tcp.name)
#define QUOTE(word) #word
#define TEXT_OF(macro) QUOTE(macro)

static const setting_t settings[] = {
    {"SA2A_LOG_LEVEL", "warn", "The least that is logged; setting it sends the log to stderr",
     FIELD(log_level), CHOICE, "error, warn, info, debug"},
    {"SA2A_TRANSPORT", "auto", "What carries the chunks that are not shared", FIELD(transport),
     CHOICE, "ucx, verbs, tcp, auto"},
    {"SA2A_PROGRESS", "thread", "Who makes progress while no call is waiting", FIELD(progress),
     CHOICE, "thread, caller, dpa"},
    {"SA2A_SHARE", "1", "Whether ranks on one host map each other's slabs", FIELD(share), CHOICE,
     "1/on/yes, 0/off/no"},
    {"SA2A_MEMORY_LIMIT", "0", "A rank's budget for chunks; 0 for none", FIELD(memory_limit), SIZE,
     .least = 64 * SA2A_KIB},
    {"SA2A_IDLE_TRIM_MS", "10000", "How long free memory stays in the pool before it goes back",
     offsetof(sa2a_config_t, idle_trim_ms), NUMBER, .least = 1},
    {"SA2A_SPIN_US", "1000", "How long a wait polls before it sleeps", FIELD(spin_us), NUMBER,
     .least = 1},
    {"SA2A_PEER_TIMEOUT_MS", "30000", "The silence after which a rank on another host has failed",
     FIELD(peer_timeout_ms), NUMBER, .least = 100},
    {"SA2A_LAUNCH_TIMEOUT_MS", TEXT_OF(SA2A_DEFAULT_LAUNCH_TIMEOUT_MS),
     "How long to wait for the other ranks of a launched job", FIELD(launch_timeout_ms), NUMBER,
     .least = 1},
    {"SA2A_CUDA_MEMORY_LIMIT", "0", "The most GPU memory that a rank's pool takes; 0 for no limit",
     FIELD(cuda_memory_limit), SIZE, .least = 2 * SA2A_MIB},
    {"SA2A_CUDA_COPY", "0", "Whether to copy device chunks on arrival, as if from another GPU",
     FIELD(cuda_copy), CHOICE, "1/on/yes, 0/off/no"},
    {"SA2A_CUDA_DIRECT", "auto", "Whether UCX is given device memory; by default if it has RDMA",
     offsetof(sa2a_config_t, cuda_direct), CHOICE, "1/on/yes, 0/off/no, auto"},
    {"SA2A_VERBS_DEVICE", "auto", "The RDMA device; by default the nearest", VERBS(device), TEXT},
    {"SA2A_VERBS_PORT", "auto", "Its port; by default the first that is active", VERBS(port), TEXT},
    {"SA2A_VERBS_GID_INDEX", "auto", "The port's GID; by default the most routable",
     VERBS(gid_index), TEXT},
    {"SA2A_VERBS_TRAFFIC_CLASS", "auto", "The traffic class of its packets; by default 0",
     VERBS(traffic_class), TEXT},
    {"SA2A_TCP_INTERFACES", "auto", "The interfaces or subnets that TCP uses; by default all",
     TCP(interfaces), TEXT},
    {"SA2A_TCP_PORTS", "auto", "The range of ports that TCP listens in; by default any", TCP(ports),
     TEXT},
};

static_assert(SA2A_COUNT_OF(settings) == SA2A_N_SETTINGS, "a config has a value for each");

/* Returns the value of the choice `word`. With no such word, that is one more than the last. */
static uint64_t find_choice(const char *choices, const char *word)
{
    uint64_t value = 1;
    for (const char *c = choices; *c != '\0'; c += strspn(c, "/, ")) {
        size_t len = strcspn(c, "/,");
        if (strlen(word) == len && strncasecmp(word, c, len) == 0)
            return value;
        c += len;
        value += *c != '/';
    }
    return value;
}

static bool parse(const setting_t *setting, const char *text, uint64_t *value_p)
{
    if (setting->kind == SIZE)
        return sa2a_size_parse(text, value_p);
    if (setting->kind == CHOICE) {
        *value_p = find_choice(setting->choices, text);
        return true;
    }
    const char *rest = sa2a_parse_digits(text, value_p);
    return rest != NULL && *rest == '\0';
}

static bool in_range(const setting_t *setting, uint64_t value)
{
    if (setting->kind == SIZE)
        return value == 0 || value >= setting->least;
    if (setting->kind == CHOICE)
        return value < find_choice(setting->choices, "");
    return value >= setting->least && value <= INT32_MAX;
}

static sa2a_status_t refuse(const setting_t *setting, const char *origin, const char *text)
{
    sa2a_error_t error;
    sa2a_error_set(&error, SA2A_ERR_INVALID, -1, "%s%s is '%.64s', but accepts ", origin,
                   setting->name, text);
    if (setting->kind == CHOICE)
        sa2a_error_append(&error, "%s", setting->choices);
    else if (setting->kind == NUMBER)
        sa2a_error_append(&error, "%" PRIu64 " to %d", setting->least, INT32_MAX);
    else
        sa2a_error_append(&error, "0 for none, or a size from %s, such as 16M, 16MiB or 1g",
                          sa2a_size_text(setting->least).text);
    return sa2a_error_repeat(&error);
}

static bool is_set(const char *text)
{
    return text != NULL && *text != '\0';
}

/* The text from the params' list, or else from the environment; NULL if neither has one. */
static const char *given_text(const char *name, const sa2a_comm_params_t *params)
{
    for (size_t i = params->n_settings; i-- > 0;) {
        const sa2a_setting_t *given = &params->settings[i];
        if (strcmp(given->name, name) == 0 && is_set(given->value))
            return given->value;
    }
    const char *text = getenv(name);
    return is_set(text) ? text : NULL;
}

/* Writes a value that is in range as its variable would give it. */
static void show(const setting_t *setting, uint64_t value, sa2a_setting_text_t text)
{
    const char *word = setting->choices;
    for (uint64_t i = 1; setting->kind == CHOICE && i < value; i++)
        word += strcspn(word, " ") + 1;
    if (setting->kind == CHOICE)
        snprintf(text, sizeof(sa2a_setting_text_t), "%.*s", (int)strcspn(word, "/,"), word);
    else if (setting->kind == SIZE && value != 0)
        snprintf(text, sizeof(sa2a_setting_text_t), "%s", sa2a_size_text(value).text);
    else
        snprintf(text, sizeof(sa2a_setting_text_t), "%" PRIu64, value);
}

static sa2a_status_t resolve(const setting_t *setting, sa2a_config_t *config,
                             sa2a_setting_text_t shown)
{
    char *field = (char *)config + setting->offset;
    const char *text = given_text(setting->name, &config->params);
    if (text == NULL)
        text = setting->fallback;
    if (setting->kind == TEXT) {
        memcpy(field, &text, sizeof(text));
        return SA2A_OK;
    }

    size_t width = setting->kind == SIZE ? sizeof(uint64_t) : sizeof(uint32_t);
    uint64_t value = 0;
    memcpy(&value, field, width);
    if (value == 0) {
        if (!parse(setting, text, &value) || !in_range(setting, value))
            return refuse(setting, "", text);
        memcpy(field, &value, width);
    } else if (!in_range(setting, value)) {
        snprintf(shown, sizeof(sa2a_setting_text_t), "%" PRIu64, value);
        return refuse(setting, "the params field of ", shown);
    }
    show(setting, value, shown);
    return SA2A_OK;
}

static bool is_setting(const char *name, size_t len)
{
    for (size_t i = 0; i < SA2A_COUNT_OF(settings); i++) {
        if (strlen(settings[i].name) == len && memcmp(settings[i].name, name, len) == 0)
            return true;
    }
    return false;
}

static void warn_of_unknown_variables(const sa2a_log_t *log)
{
    for (char **entry = environ; entry != NULL && *entry != NULL; entry++) {
        size_t len = strcspn(*entry, "=");
        if (strncasecmp(*entry, "SA2A_", strlen("SA2A_")) == 0 && !is_setting(*entry, len))
            sa2a_log(log, SA2A_LOG_WARN, "%.*s is not a setting, and is ignored", (int)len, *entry);
    }
}

static sa2a_status_t check_names(const sa2a_comm_params_t *params)
{
    for (size_t i = 0; i < params->n_settings; i++) {
        const char *name = params->settings != NULL ? params->settings[i].name : NULL;
        if (name == NULL)
            return SA2A_FAIL(SA2A_ERR_INVALID, "entry %zu of `settings` has no name", i);
        if (!is_setting(name, strlen(name)))
            return SA2A_FAIL(SA2A_ERR_INVALID, "'%.64s' is not a setting; sa2a-info lists them",
                             name);
    }
    return SA2A_OK;
}

sa2a_status_t sa2a_config_read(const sa2a_comm_params_t *params, sa2a_config_t *config)
{
    *config = (sa2a_config_t){.params = *params};
    sa2a_status_t status = check_names(params);
    for (size_t i = 0; i < SA2A_COUNT_OF(settings) && status == SA2A_OK; i++)
        status = resolve(&settings[i], config, config->values[i]);
    if (status != SA2A_OK)
        return status;

    config->spin_is_default = params->spin_us == 0 && given_text("SA2A_SPIN_US", params) == NULL;
    bool asked_for_log =
        params->log_level != SA2A_LOG_UNSET || given_text("SA2A_LOG_LEVEL", params) != NULL;
    config->log = (sa2a_log_t){params->log, params->log_arg, config->params.log_level};
    if (params->log == NULL && asked_for_log)
        config->log.write = sa2a_log_to_stderr;
    warn_of_unknown_variables(&config->log);
    return SA2A_OK;
}

const char *sa2a_config_value(const sa2a_config_t *config, size_t index)
{
    const char *text = config->values[index];
    if (settings[index].kind == TEXT)
        memcpy(&text, (const char *)config + settings[index].offset, sizeof(text));
    return text;
}

size_t sa2a_config_texts_size(const sa2a_config_t *config)
{
    size_t size = 0;
    for (size_t i = 0; i < SA2A_COUNT_OF(settings); i++)
        size += settings[i].kind == TEXT ? strlen(sa2a_config_value(config, i)) + 1 : 0;
    return size;
}

void sa2a_config_copy(const sa2a_config_t *config, sa2a_config_t *copy, char *texts)
{
    *copy = *config;
    for (size_t i = 0; i < SA2A_COUNT_OF(settings); i++) {
        if (settings[i].kind == TEXT) {
            memcpy((char *)copy + settings[i].offset, &texts, sizeof(texts));
            texts = stpcpy(texts, sa2a_config_value(config, i)) + 1;
        }
    }
}

const char *sa2a_transport_name(unsigned transport)
{
    static const char *const names[] = {[SA2A_TRANSPORT_UCX] = "ucx",
                                        [SA2A_TRANSPORT_VERBS] = "verbs",
                                        [SA2A_TRANSPORT_TCP] = "tcp"};
    return transport > 0 && transport < SA2A_COUNT_OF(names) ? names[transport] : "unknown";
}

const char *sa2a_setting_name(size_t index)
{
    return settings[index].name;
}

const char *sa2a_setting_default(size_t index)
{
    return settings[index].fallback;
}

const char *sa2a_setting_help(size_t index)
{
    return settings[index].help;
}
