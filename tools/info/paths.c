#include "paths.h"

#include "collective.h"
#include "fail.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { OP_GREET, OP_PLACES, OP_PATHS, OP_FAREWELL };

/* Too large to ride inside a record, so that it has to be shared or carried. */
enum { GREETING_WORDS = 1024 };

typedef char place_t[HOST_NAME_MAX + 1024];
typedef char path_t[12];

/* Sends a chunk to every rank, and checks the one from each. */
static void greet_everyone(sa2a_comm_t *comm)
{
    int rank = sa2a_comm_rank(comm);
    int size = sa2a_comm_size(comm);
    int words[GREETING_WORDS];
    for (int i = 0; i < GREETING_WORDS; i++)
        words[i] = rank + i;
    sa2a_exchange_t *ex = send_to_first(comm, OP_GREET, size, size, words, sizeof(words));

    for (int src = 0; src < size; src++) {
        bool sound = receive_from(ex, src, words, sizeof(words)) == sizeof(words);
        for (int i = 0; i < GREETING_WORDS; i++)
            sound = sound && words[i] == src + i;
        if (!sound)
            fail("the chunk from rank %d to rank %d arrived damaged", src, rank);
    }
    complete_and_destroy(ex);
}

static void report_places(sa2a_comm_t *comm)
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, HOST_NAME_MAX);
    char *placement = NULL;
    check(sa2a_comm_placement(comm, &placement));
    place_t mine = "";
    snprintf(mine, sizeof(mine), "%s: %s", host, placement);
    free(placement);

    size_t size = (size_t)sa2a_comm_size(comm);
    place_t *places = gather(comm, OP_PLACES, mine, sizeof(mine), size * sizeof(mine));
    if (places == NULL)
        return;
    printf("\nPlacement\n");
    for (size_t rank = 0; rank < size; rank++)
        printf("  rank %zu on %s\n", rank, places[rank]);
    free(places);
}

/* A path on which sharing is on may still have been refused it, so the counters decide. */
static const char *path_taken(sa2a_comm_t *comm, int dst)
{
    sa2a_peer_counters_t counters = {.struct_size = sizeof(counters)};
    check(sa2a_comm_peer_counters(comm, dst, &counters));
    const char *path = sa2a_comm_path(comm, dst);
    return counters.bytes_transport > 0 && strcmp(path, "shared") == 0 ? sa2a_comm_transport(comm)
                                                                       : path;
}

/* Neighbouring destinations with the same path share an entry, so a large job stays readable. */
static void print_row(int src, path_t *row, int size)
{
    printf("  from %d to", src);
    for (int first = 0, last = 0; first < size; first = ++last) {
        while (last + 1 < size && strcmp(row[last + 1], row[first]) == 0)
            last++;
        printf("%s %d", first > 0 ? "," : "", first);
        if (last > first)
            printf("-%d", last);
        printf(": %s", row[first]);
    }
    putchar('\n');
}

const char **paths_report(sa2a_comm_t *comm)
{
    greet_everyone(comm);
    int size = sa2a_comm_size(comm);
    size_t row_len = (size_t)size * sizeof(path_t);
    path_t *row = must_allocate(row_len, 1);
    const char **paths = must_allocate((size_t)size, sizeof(*paths));
    for (int dst = 0; dst < size; dst++) {
        paths[dst] = path_taken(comm, dst);
        snprintf(row[dst], sizeof(path_t), "%s", paths[dst]);
    }

    report_places(comm);
    path_t *rows = gather(comm, OP_PATHS, row, row_len, (size_t)size * row_len);
    free(row);
    if (rows != NULL && size > 1) {
        printf("\nPaths\n");
        for (int src = 0; src < size; src++)
            print_row(src, rows + (size_t)src * (size_t)size, size);
    }
    free(rows);

    /* A rank that has closed has no path, so none may leave before all have looked. */
    char nothing = 0;
    broadcast(comm, OP_FAREWELL, &nothing, sizeof(nothing));
    return paths;
}
