/* Choosing a device, and the errors that say what to change. */
#include "api/handles.h"
#include "comm/link/link.h"
#include "comm/verbs/verbs.h"
#include "support/check.h"
#include "support/skip.h"
#include "verbs/memlock.h"

#include <criterion/criterion.h>
#include <stdio.h>

typedef struct wish {
    const char *device, *port, *gid_index, *traffic_class;
} wish_t;

static sa2a_status_t create(wish_t wish, sa2a_comm_t **comm_p)
{
    const sa2a_setting_t settings[] = {{"SA2A_VERBS_DEVICE", wish.device},
                                       {"SA2A_VERBS_PORT", wish.port},
                                       {"SA2A_VERBS_GID_INDEX", wish.gid_index},
                                       {"SA2A_VERBS_TRAFFIC_CLASS", wish.traffic_class}};
    sa2a_comm_params_t params = {.struct_size = sizeof(params),
                                 .bootstrap = SA2A_BOOTSTRAP_MANUAL,
                                 .n_ranks = 2,
                                 .transport = SA2A_TRANSPORT_VERBS,
                                 .settings = settings,
                                 .n_settings = COUNT_OF(settings)};
    return sa2a_comm_create(&params, comm_p);
}

static void expect_refusal(wish_t wish, sa2a_status_t status, const char *text)
{
    sa2a_comm_t *comm = NULL;
    CHECK_STATUS(create(wish, &comm), status);
    CHECK_HAS(sa2a_last_error()->text, text);
}

typedef struct choice {
    char device[IBV_SYSFS_NAME_MAX], port[4], gid_index[4];
} choice_t;

/* What the library chooses. Skips the test if there is no device. */
static choice_t choose(wish_t wish)
{
    sa2a_comm_t *comm = NULL;
    sa2a_status_t created = create(wish, &comm);
    if (created == SA2A_ERR_UNSUPPORTED)
        skip_test(SKIP_NO_RDMA, sa2a_last_error()->text);
    CHECK_OK(created);
    cr_assert_str_eq(sa2a_comm_transport(comm), "verbs");

    const sa2a_hca_t *hca = &sa2a_verbs_of(comm->ctx->network)->hca;
    choice_t choice;
    snprintf(choice.device, sizeof(choice.device), "%s", hca->context->device->name);
    snprintf(choice.port, sizeof(choice.port), "%u", hca->port);
    snprintf(choice.gid_index, sizeof(choice.gid_index), "%u", hca->gid_index);
    CHECK_OK(sa2a_comm_close(comm, 0));
    return choice;
}

/* The name of a device that the guest has staged. */
static const char *staged(const char *variable)
{
    const char *name = getenv(variable);
    if (name == NULL)
        skip_test(SKIP_INAPPLICABLE, "needs the devices that device.sh stages");
    return name;
}

Test(settings, a_port_gid_index_or_class_that_is_no_number_is_refused)
{
    static const char *const texts[] = {"one", "-1", "1x", " 1", "256", "99999999999999999999"};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        expect_refusal((wish_t){.port = texts[i]}, SA2A_ERR_INVALID, "SA2A_VERBS_PORT is '");
        CHECK_HAS(sa2a_last_error()->text, "accepts auto, or 1 to 255");
        expect_refusal((wish_t){.gid_index = texts[i]}, SA2A_ERR_INVALID,
                       "SA2A_VERBS_GID_INDEX is '");
        CHECK_HAS(sa2a_last_error()->text, "accepts auto, or 0 to 255");
        expect_refusal((wish_t){.traffic_class = texts[i]}, SA2A_ERR_INVALID,
                       "SA2A_VERBS_TRAFFIC_CLASS is '");
    }
    expect_refusal((wish_t){.port = "0"}, SA2A_ERR_INVALID, "SA2A_VERBS_PORT");
}

Test(settings, having_no_device_is_an_error_that_says_what_to_do)
{
    int n_devices = 0;
    CHECK_OK(sa2a_ibv_load());
    struct ibv_device **list = sa2a_ibv.ibv_get_device_list(&n_devices);
    if (list != NULL)
        sa2a_ibv.ibv_free_device_list(list);
    if (n_devices > 0)
        skip_test(SKIP_INAPPLICABLE, "needs a machine with no RDMA device");
    expect_refusal((wish_t){0}, SA2A_ERR_UNSUPPORTED, "no RDMA device");
    CHECK_HAS(sa2a_last_error()->text, "SA2A_TRANSPORT=ucx");
}

Test(settings, the_device_the_port_and_the_gid_can_be_named)
{
    choice_t usual = choose((wish_t){0});
    choice_t named = choose((wish_t){.device = usual.device, .port = usual.port, .gid_index = "0"});
    cr_assert_str_eq(named.device, usual.device);
    cr_assert_str_eq(named.port, usual.port);
    cr_assert_str_eq(named.gid_index, "0");
}

Test(settings, what_the_machine_does_not_have_is_refused)
{
    choice_t usual = choose((wish_t){0});
    expect_refusal((wish_t){.device = "nonesuch0"}, SA2A_ERR_INVALID,
                   "SA2A_VERBS_DEVICE is 'nonesuch0', but accepts auto, ");
    CHECK_HAS(sa2a_last_error()->text, usual.device);

    wish_t wish = {.device = usual.device, .port = "200"};
    expect_refusal(wish, SA2A_ERR_INVALID, "SA2A_VERBS_PORT is 200");
    wish.port = usual.port;
    wish.gid_index = "250";
    expect_refusal(wish, SA2A_ERR_INVALID, "SA2A_VERBS_GID_INDEX is 250");
}

Test(settings, too_low_a_locked_memory_limit_is_named)
{
    choose((wish_t){0});
    memlock_limit(0);
    expect_refusal((wish_t){0}, SA2A_ERR_SYSTEM, "ulimit -l");
}

Test(staged, a_port_that_is_down_is_named)
{
    expect_refusal((wish_t){.device = staged("TEST_DOWN_DEVICE")}, SA2A_ERR_SYSTEM,
                   "is not active (down): bring its link up");
}

Test(staged, the_nearest_device_that_is_up_is_chosen_with_its_ipv4_gid)
{
#ifndef TEST_HAVE_HWLOC
    skip_test(SKIP_NO_SOFTWARE, "needs hwloc");
#endif
    const char *nearest = staged("TEST_NEAREST_DEVICE");
    choice_t choice = choose((wish_t){0});
    cr_assert_str_eq(choice.device, nearest);
    cr_assert_str_eq(choice.gid_index, "1");
}
