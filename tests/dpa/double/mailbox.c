/* Stands in for what the transport has of libibverbs even on the DPA: the device's name and limits,
 * and the mailbox. Here a note is a datagram on a Unix socket, whose name is kept in the GID. */
#include "comm/verbs/card.h"
#include "dpa/double/state.h"
#include "util/error.h"

#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

sa2a_status_t sa2a_hca_open(sa2a_hca_t *hca, const sa2a_config_t *config)
{
    (void)config;
    socket_name_t name;
    hca->name = DOUBLE_DEVICE_NAME;
    hca->max_message = 256 * SA2A_KIB; /* low, so that the core splits payloads */
    hca->wakeups = check_calloc(1, sizeof(*hca->wakeups));
    hca->wakeups->fd = double_socket_open(SOCK_DGRAM, &name);
    memcpy(hca->route.gid, &name, sizeof(name));
    return SA2A_OK;
}

void sa2a_hca_close(sa2a_hca_t *hca)
{
    close(hca->wakeups->fd);
    free(hca->wakeups);
}

void sa2a_hca_clear_wakeups(sa2a_hca_t *hca)
{
    (void)hca; /* reading the note does that */
}

sa2a_status_t sa2a_hca_fail(const sa2a_hca_t *hca, const char *call, int number)
{
    return SA2A_FAIL(SA2A_ERR_SYSTEM, "%s on %s: error %d", call, hca->name, number);
}

/* So no test here can pass by any other way than the DPA. */
sa2a_status_t sa2a_hosted_create(sa2a_hca_t *hca, uint32_t max_conns, sa2a_card_t **card_p)
{
    (void)max_conns;
    (void)card_p;
    FAIL("%s was to be driven from the host", hca->name);
}

sa2a_status_t sa2a_mailbox_open(sa2a_mailbox_t *mailbox, sa2a_hca_t *hca)
{
    mailbox->hca = hca;
    mailbox->address.route = hca->route;
    return SA2A_OK;
}

void sa2a_mailbox_close(sa2a_mailbox_t *mailbox)
{
    mailbox->hca = NULL;
}

bool sa2a_mailbox_arm(sa2a_mailbox_t *mailbox)
{
    return mailbox->hca != NULL;
}

sa2a_status_t sa2a_mailbox_send(sa2a_mailbox_t *mailbox, const sa2a_mailbox_address_t *address,
                                const sa2a_note_t *note)
{
    (void)mailbox;
    socket_name_t name;
    int fd = double_socket_open(SOCK_DGRAM, &name);
    memcpy(&name, address->route.gid, sizeof(name));
    if (double_socket_connect(fd, &name))
        send(fd, note, sa2a_note_len(note), MSG_NOSIGNAL);
    close(fd);
    return SA2A_OK;
}

bool sa2a_mailbox_receive(sa2a_mailbox_t *mailbox, sa2a_note_t *note)
{
    return recv(mailbox->hca->wakeups->fd, note, sizeof(*note), 0) > 0;
}
