#include "traffic.h"

#include "library.h"

#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <string.h>

enum { SETTINGS_WIDTH = 90 };

static void find_main_path(traffic_t *traffic, sa2a_comm_t *comm)
{
    enum { N_PATHS = 3 };
    static const char *const names[N_PATHS] = {"inline", "shared", "transport"};
    sa2a_peer_counters_t counters = {.struct_size = sizeof(counters)};

    library_require(sa2a_comm_peer_counters(comm, SA2A_ANY_PEER, &counters));
    double bytes[N_PATHS] = {(double)counters.bytes_inline, (double)counters.bytes_shared,
                             (double)counters.bytes_transport};
    MPI_Allreduce(MPI_IN_PLACE, bytes, N_PATHS, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);

    double total = 0;
    int most = 0;
    for (int path = 0; path < N_PATHS; path++) {
        total += bytes[path];
        if (bytes[path] > bytes[most])
            most = path;
    }
    if (total > 0) {
        traffic->path = names[most];
        traffic->fraction = bytes[most] / total;
    }
}

static const char *find_peer_path(sa2a_comm_t *comm)
{
    for (int step = 1; step < job_size(); step++) {
        const char *path = sa2a_comm_path(comm, (job_rank() + step) % job_size());
        if (strcmp(path, "none") != 0)
            return path;
    }
    return sa2a_comm_path(comm, job_rank());
}

static void list_settings(char *text, size_t room, const sa2a_comm_t *comm)
{
    const char *name;
    const char *value;

    for (size_t i = 0; sa2a_comm_setting(comm, i, &name, &value, NULL) == SA2A_OK; i++) {
        size_t used = strlen(text);
        snprintf(text + used, room - used, "%s%s=%s", i > 0 ? " " : "", name, value);
    }
}

traffic_t traffic_survey(sa2a_comm_t *comm)
{
    /* A peer closes after the reduction below, so until then its path is still there to name. */
    traffic_t traffic = {.transport = sa2a_comm_transport(comm), .peer_path = find_peer_path(comm)};

    snprintf(traffic.detail, sizeof(traffic.detail), "%s", sa2a_comm_transport_detail(comm));
    list_settings(traffic.settings, sizeof(traffic.settings), comm);
    find_main_path(&traffic, comm);
    return traffic;
}

void traffic_add_fields(row_t *row, const traffic_t *traffic)
{
    bool applies = traffic->transport != NULL;

    row_text(row, "transport", traffic->transport);
    row_text(row, "path", traffic->path);
    row_real(row, "path_fraction", traffic->path != NULL ? traffic->fraction : (double)NAN, 4);
    row_text(row, "peer_path", traffic->peer_path);
    row_text(row, "transport_detail", applies ? traffic->detail : NULL);
    row_text(row, "settings", applies ? traffic->settings : NULL);
}

bool traffic_print(const traffic_t *traffic, const char *method)
{
    size_t column = 0;

    if (traffic->transport == NULL)
        return false;
    printf("Library:  %s runs on %s (%s); its path from rank 0 is '%s'\nSettings:", method,
           traffic->transport, traffic->detail, traffic->peer_path);
    for (const char *word = traffic->settings; *word != '\0'; word += strspn(word, " ")) {
        size_t len = strcspn(word, " ");

        if (column > 0 && column + len >= SETTINGS_WIDTH) {
            fputs("\n         ", stdout);
            column = 0;
        }
        printf(" %.*s", (int)len, word);
        column += len + 1;
        word += len;
    }
    putchar('\n');
    return true;
}
