#include "comm/ucx/description.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct description {
    char text[8192];
    bool whole;
} description_t;

/* NULL, which leaves the text empty, if there is no memory. */
static FILE *begin(description_t *description)
{
    memset(description, 0, sizeof(*description));
    return fmemopen(description->text, sizeof(description->text) - 1, "w");
}

/* Describes the endpoint, or without one the context. */
static void describe(ucp_context_h context, ucp_ep_h endpoint, description_t *description)
{
    FILE *stream = begin(description);
    if (stream == NULL)
        return;
    if (endpoint != NULL)
        sa2a_ucx.ucp_ep_print_info(endpoint, stream);
    else
        sa2a_ucx.ucp_context_print_info(context, stream);
    description->whole = fclose(stream) == 0;
}

/* `words` ends with NULL. */
static bool may_mention(ucp_context_h context, ucp_ep_h endpoint, const char *const *words)
{
    description_t description;
    describe(context, endpoint, &description);
    while (*words != NULL && strstr(description.text, *words) == NULL)
        words++;
    return *words != NULL || !description.whole;
}

/* A context lists each transport with its device, as in " tcp/eth0" or " rc_verbs/mlx5_0:1". */
bool sa2a_ucx_may_have_network(ucp_context_h context)
{
    return may_mention(context, NULL,
                       (const char *[]){" tcp/", " rc_", " dc_", " ud_", " srd/", NULL});
}

bool sa2a_ucx_may_have_shared_memory(ucp_context_h context)
{
    return may_mention(context, NULL, (const char *[]){" sysv/", " posix/", " xpmem/", NULL});
}

bool sa2a_ucx_may_make_files(ucp_context_h context)
{
    return may_mention(context, NULL, (const char *[]){" posix/", NULL});
}

bool sa2a_ucx_may_use_tcp(ucp_ep_h endpoint)
{
    return may_mention(NULL, endpoint, (const char *[]){":tcp/", NULL});
}

size_t sa2a_ucx_short_limit(ucp_ep_h endpoint)
{
    static const char label[] = "am_send: 0..<egr/short>..";
    description_t description;
    describe(NULL, endpoint, &description);
    const char *found = strstr(description.text, label);
    return found != NULL ? strtoul(found + strlen(label), NULL, 10) : 0;
}

bool sa2a_ucx_restricts_transports(const ucp_config_t *config)
{
    description_t description;
    FILE *stream = begin(&description);
    if (stream == NULL)
        return false;
    sa2a_ucx.ucp_config_print(config, stream, NULL, UCS_CONFIG_PRINT_CONFIG);
    fclose(stream);
    return strstr(description.text, "UCX_TLS=") != NULL &&
           strstr(description.text, "UCX_TLS=all\n") == NULL;
}
