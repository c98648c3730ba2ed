/* What communicators and exchanges tell of themselves: paths, placement, settings and debts. */
#include "api/handles.h"
#include "coll/describe.h"
#include "progress/engine.h"
#include "progress/placement.h"

sa2a_status_t sa2a_exchange_describe(sa2a_exchange_t *ex, char **text_p)
{
    if (ex == NULL || text_p == NULL)
        return SA2A_FAIL_NULL("the exchange and the output");
    sa2a_text_t text = {0};
    sa2a_engine_t *engine = sa2a_engine_of(ex);
    sa2a_engine_enter(engine);
    sa2a_exchange_list_debts(ex, &text);
    sa2a_engine_leave(engine);
    return sa2a_text_finish(&text, text_p);
}

sa2a_status_t sa2a_comm_placement(sa2a_comm_t *comm, char **text_p)
{
    if (comm == NULL || text_p == NULL)
        return SA2A_FAIL_NULL("the communicator and the output");
    sa2a_text_t text = {0};
    sa2a_engine_enter(comm->engine);
    sa2a_place_describe(sa2a_thread_handle(comm->engine), &text);
    sa2a_engine_leave(comm->engine);
    return sa2a_text_finish(&text, text_p);
}

const char *sa2a_comm_transport(const sa2a_comm_t *comm)
{
    return comm != NULL ? comm->net.wide->ops->name : "";
}

const char *sa2a_comm_transport_detail(const sa2a_comm_t *comm)
{
    if (comm == NULL || comm->net.wide->detail[0] == '\0')
        return sa2a_comm_transport(comm);
    return comm->net.wide->detail;
}

const char *sa2a_comm_transport_reason(const sa2a_comm_t *comm)
{
    return comm != NULL ? comm->net.reason : "";
}

const char *sa2a_path_to(const sa2a_comm_t *comm, int peer)
{
    if (peer == comm->net.rank)
        return "self";
    const sa2a_link_t *link = sa2a_net_find(&comm->net, peer);
    if (link == NULL || !link->answered || link->state != SA2A_LINK_OPEN)
        return "none";
    return link->lends ? "shared" : sa2a_link_transport(link)->ops->name;
}

const char *sa2a_comm_path(sa2a_comm_t *comm, int peer)
{
    if (comm == NULL)
        return "none";
    sa2a_engine_enter(comm->engine);
    const char *path = sa2a_path_to(comm, peer);
    sa2a_engine_leave(comm->engine);
    return path;
}

sa2a_status_t sa2a_comm_setting(const sa2a_comm_t *comm, size_t index, const char **name_p,
                                const char **value_p, const char **help_p)
{
    if (index >= SA2A_N_SETTINGS)
        return SA2A_END;
    if (name_p != NULL)
        *name_p = sa2a_setting_name(index);
    if (value_p != NULL)
        *value_p = comm != NULL ? comm->net.config.values[index] : sa2a_setting_default(index);
    if (help_p != NULL)
        *help_p = sa2a_setting_help(index);
    return SA2A_OK;
}
