/* Settings, from variables and from params. */
#include "api/environment.h"
#include "support/counters.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

TestSuite(settings, .init = environment_clear);

static const struct {
    const char *name, *good, *bad, *accepted;
} VARIABLES[] = {
    {"SA2A_TRANSPORT", "tcp", "pigeon", "auto"},
    {"SA2A_PROGRESS", "caller", "threads", "caller"},
    {"SA2A_SHARE", "0", "2", "1"},
    {"SA2A_LOG_LEVEL", "error", "loud", "debug"},
    {"SA2A_MEMORY_LIMIT", "16MiB", "16X", "16M"},
    {"SA2A_MEMORY_LIMIT", "0", "100", "64KiB"},
    {"SA2A_IDLE_TRIM_MS", "250", "0", " to "},
    {"SA2A_SPIN_US", "50", "-1", " to "},
    {"SA2A_PEER_TIMEOUT_MS", "5000", "5s", " to "},
    {"SA2A_LAUNCH_TIMEOUT_MS", "5000", "99999999999999999999999", " to "},
};

Test(settings, a_bad_value_names_its_variable_and_what_that_accepts)
{
    for (size_t i = 0; i < COUNT_OF(VARIABLES); i++) {
        environment_set(VARIABLES[i].name, VARIABLES[i].bad);
        CHECK_INVALID(environment_try(NULL));
        CHECK_HAS(sa2a_last_error()->text, VARIABLES[i].name);
        CHECK_HAS(sa2a_last_error()->text, VARIABLES[i].bad);
        CHECK_HAS(sa2a_last_error()->text, VARIABLES[i].accepted);

        environment_set(VARIABLES[i].name, VARIABLES[i].good);
        CHECK_OK(environment_try(NULL));
    }
}

Test(settings, a_bad_value_in_params_is_refused_by_name)
{
    const struct {
        sa2a_comm_params_t params;
        const char *name;
    } cases[] = {{{.transport = 99}, "TRANSPORT"},
                 {{.progress = 4}, "PROGRESS"},
                 {{.share = 3}, "SHARE"},
                 {{.log_level = 5}, "LOG_LEVEL"},
                 {{.memory_limit = 1}, "MEMORY_LIMIT"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        sa2a_comm_params_t params = cases[i].params;
        params.struct_size = sizeof(params);
        CHECK_INVALID(environment_try(&params));
        CHECK_HAS(sa2a_last_error()->text, cases[i].name);
    }
}

Test(settings, the_error_stays_one_line_whatever_the_value)
{
    char value[1000] = {0};
    memset(value, '\n', sizeof(value) - 1);
    environment_set("SA2A_PROGRESS", value);
    CHECK_INVALID(environment_try(NULL));
    CHECK(strchr(sa2a_last_error()->text, '\n') == NULL);
    CHECK_HAS(sa2a_last_error()->text, "thread");
}

/* Whether a chunk between two loopback ranks goes uncopied. */
static bool job_shares(const sa2a_comm_params_t *params, const char *then_set_to)
{
    sa2a_comm_t *comms[2];
    round_t *rounds[2];
    CHECK_OK(sa2a_comm_create_loopback(params, 2, comms));
    if (then_set_to != NULL)
        environment_set("SA2A_SHARE", then_set_to);
    for (size_t i = 0; i < 2; i++) {
        rounds[i] = round_open(comms[i], round_ring(comms[i], (load_t){.n_chunks = 1, .len = MIB}));
        round_send(rounds[i]);
    }
    for (size_t i = 0; i < 2; i++)
        round_complete(rounds[i]);
    bool shared = counters_with(comms[0], 1).bytes_shared > 0;
    for (size_t i = 0; i < 2; i++)
        CHECK_OK(sa2a_comm_close(comms[i], PATIENCE));
    return shared;
}

Test(settings, params_beat_variables_and_variables_beat_defaults)
{
    sa2a_comm_params_t params = {.struct_size = sizeof(params)};
    CHECK(job_shares(&params, NULL));
    environment_set("SA2A_SHARE", "0");
    CHECK(!job_shares(&params, NULL));
    params.share = SA2A_ON;
    CHECK(job_shares(&params, NULL));
    environment_set("SA2A_SHARE", "1");
    params.share = SA2A_OFF;
    CHECK(!job_shares(&params, NULL));
}

Test(settings, true_does_not_turn_a_switch_off)
{
    environment_set("SA2A_SHARE", "0");
    CHECK(job_shares(&(sa2a_comm_params_t){sizeof(sa2a_comm_params_t), .share = true}, NULL));
}

Test(settings, the_list_comes_between_the_fields_and_the_variables_and_its_last_entry_counts)
{
    const sa2a_setting_t list[] = {
        {"SA2A_SHARE", "on"}, {"SA2A_SHARE", "off"}, {"SA2A_SHARE", NULL}, {"SA2A_SHARE", ""}};
    sa2a_comm_params_t params = {.struct_size = sizeof(params), .settings = list, .n_settings = 1};
    environment_set("SA2A_SHARE", "0");
    CHECK(job_shares(&params, NULL));
    environment_set("SA2A_SHARE", "1");
    params.n_settings = COUNT_OF(list);
    CHECK(!job_shares(&params, NULL));
    params.share = SA2A_ON;
    CHECK(job_shares(&params, NULL));
}

Test(settings, a_mistake_in_the_list_is_refused)
{
    const struct {
        const sa2a_setting_t *entry;
        const char *text;
    } cases[] = {{&(sa2a_setting_t){"SA2A_SHARED", "0"}, "'SA2A_SHARED' is not a setting"},
                 {&(sa2a_setting_t){"SA2A_SPIN_US", "soon"}, "SA2A_SPIN_US is 'soon'"},
                 {&(sa2a_setting_t){NULL, "0"}, "no name"},
                 {NULL, "no name"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        sa2a_comm_params_t params = {sizeof(params), .settings = cases[i].entry, .n_settings = 1};
        CHECK_INVALID(environment_try(&params));
        CHECK_HAS(sa2a_last_error()->text, cases[i].text);
    }
}

Test(settings, the_defaults_need_no_communicator_and_are_what_one_gets)
{
    sa2a_comm_t *comm = NULL;
    CHECK_OK(sa2a_comm_create_loopback(NULL, 1, &comm));
    environment_set("SA2A_SPIN_US", "7");
    const char *usual = NULL;
    const char *value = NULL;
    size_t i = 0;
    for (; sa2a_comm_setting(NULL, i, NULL, &usual, NULL) == SA2A_OK; i++) {
        CHECK_OK(sa2a_comm_setting(comm, i, NULL, &value, NULL));
        cr_assert_str_eq(value, usual);
    }
    CHECK_LE(COUNT_OF(VARIABLES), i);
    CHECK_STATUS(sa2a_comm_setting(comm, i, NULL, NULL, NULL), SA2A_END);
    CHECK_OK(sa2a_comm_close(comm, PATIENCE));
}

Test(settings, a_long_text_is_given_back_whole_after_the_params_have_gone)
{
    static const char subnets[] = "10.100.1.0/24,10.100.2.0/24,10.100.3.0/24,10.100.4.0/24,"
                                  "10.100.5.0/24,10.100.6.0/24,lo";
    char given[sizeof(subnets)];
    memcpy(given, subnets, sizeof(given));
    sa2a_setting_t entries[] = {{"SA2A_TCP_INTERFACES", given}, {"SA2A_TCP_PORTS", "7000-7009"}};
    sa2a_comm_params_t params = {sizeof(params), .settings = entries,
                                 .n_settings = COUNT_OF(entries)};
    sa2a_comm_t *comm = NULL;
    CHECK_OK(sa2a_comm_create_loopback(&params, 1, &comm));
    memset(given, 0, sizeof(given));
    entries[0].value = subnets;

    size_t n_found = 0;
    const char *name = NULL;
    const char *value = NULL;
    for (size_t i = 0; sa2a_comm_setting(comm, i, &name, &value, NULL) == SA2A_OK; i++) {
        if (n_found < COUNT_OF(entries) && strcmp(name, entries[n_found].name) == 0)
            cr_assert_str_eq(value, entries[n_found++].value);
    }
    CHECK_EQ(n_found, COUNT_OF(entries));
    CHECK_OK(sa2a_comm_close(comm, PATIENCE));
}

Test(settings, the_manual_has_a_row_for_each_and_for_no_other)
{
    FILE *page = fopen(TEST_SETTINGS_PAGE, "r");
    CHECK(page != NULL);
    size_t n_rows = 0;
    for (char line[1024]; fgets(line, sizeof(line), page) != NULL;) {
        const char *name = NULL;
        const char *usual = NULL;
        const char *help = NULL;
        char start[sizeof(line)];
        if (strncmp(line, "| `SA2A_", strlen("| `SA2A_")) != 0)
            continue;
        CHECK_OK(sa2a_comm_setting(NULL, n_rows++, &name, &usual, &help));
        snprintf(start, sizeof(start), "| `%s` | `%s` | %s |", name, usual, help);
        CHECK_HAS(line, start);
    }
    CHECK_STATUS(sa2a_comm_setting(NULL, n_rows, NULL, NULL, NULL), SA2A_END);
    fclose(page);
}

Test(settings, variables_are_read_once_at_creation)
{
    CHECK(job_shares(NULL, "0"));
    CHECK(!job_shares(NULL, "1"));
}

typedef struct warnings {
    int n;
    char last[400];
} warnings_t;

static void note_warning(void *arg, sa2a_log_level_t level, const char *line)
{
    warnings_t *warnings = arg;
    CHECK_EQ(level, SA2A_LOG_WARN);
    CHECK(strchr(line, '\n') == NULL);
    snprintf(warnings->last, sizeof(warnings->last), "%s", line);
    warnings->n++;
}

Test(settings, a_misspelt_name_is_a_warning_through_the_log_callback)
{
    warnings_t warnings = {0};
    sa2a_comm_params_t params = {
        .struct_size = sizeof(params), .log = note_warning, .log_arg = &warnings};
    environment_set("SA2A_SHARE", "1");
    CHECK_OK(environment_try(&params));
    CHECK_EQ(warnings.n, 0);

    environment_set("SA2A_SHARED", "0");
    CHECK_OK(environment_try(&params));
    CHECK_EQ(warnings.n, 1);
    CHECK_HAS(warnings.last, "SA2A_SHARED");

    params.log_level = SA2A_LOG_ERROR;
    CHECK_OK(environment_try(&params));
    CHECK_EQ(warnings.n, 1);
}
