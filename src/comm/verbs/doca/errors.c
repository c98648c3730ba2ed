/* DOCA's failures, as the library's errors. */
#include "comm/verbs/doca/host.h"

#include "util/error.h"

bool sa2a_doca_succeeded(const char *function, doca_error_t result)
{
    if (result != DOCA_SUCCESS)
        sa2a_error_raise(result == DOCA_ERROR_NO_MEMORY ? SA2A_ERR_NO_MEMORY : SA2A_ERR_SYSTEM, -1,
                         "%s failed for the DPA: %s", function, doca_error_get_descr(result));
    return result == DOCA_SUCCESS;
}

bool sa2a_doca_blob_fits(const char *function, size_t len)
{
    if (len > SA2A_BLOB_MAX)
        sa2a_error_raise(SA2A_ERR_UNSUPPORTED, -1,
                         "%s gave %zu bytes for the DPA, and only %d can be sent", function, len,
                         SA2A_BLOB_MAX);
    return len <= SA2A_BLOB_MAX;
}

void sa2a_doca_break_down(sa2a_doca_t *doca)
{
    if (doca->failure.status == SA2A_OK)
        doca->failure = *sa2a_last_error();
}
