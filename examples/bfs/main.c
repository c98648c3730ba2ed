/* A distributed breadth-first search. Each rank owns a block of the vertices. In each level it
 * pushes the neighbours of its frontier to their owners, and an allreduce says whether any was
 * new. */
#include "cli.h"
#include "fail.h"
#include "job.h"
#include "mtx.h"

#include <inttypes.h>
#include <sa2a/items.h>
#include <sa2a/team.h>
#include <stdio.h>
#include <stdlib.h>

enum { OP_TEAM, OP_LEVEL };
enum { UNREACHED = 0 }; /* the source is in level 1 */

static const char help[] =
    "Usage: sa2a-bfs [--ranks N] [--source V] FILE.mtx\n"
    "\n"
    "Searches a graph breadth first, with its vertices divided among the ranks, and checks each\n"
    "distance against a serial search. An entry of the Matrix Market coordinate matrix is an edge\n"
    "from its row to its column.\n"
    "\n"
    "  --source V       the vertex to start at, counted from 1 as in the file "
    "(1)\n" CLI_COMMON_HELP;

static const struct option options[] = {{"source", required_argument, 0, 's'}, CLI_COMMON_OPTIONS};

typedef struct graph {
    uint32_t n_vertices, source;
    size_t *starts; /* the neighbours of v are from starts[v] up to starts[v + 1] */
    uint32_t *neighbours;
} graph_t;

/* A search of the `n_owned` vertices from `first` on. */
typedef struct search {
    uint32_t first, n_owned, level, n_reached;
    uint32_t *levels;
    uint32_t *reached; /* in the order of their levels */
} search_t;

static graph_t read_graph(const char *path, uint32_t source)
{
    mtx_t matrix;
    mtx_error_t error;
    if (!mtx_read(path, &matrix, &error))
        fail("%s", error.text);
    uint32_t n = matrix.n_rows > matrix.n_cols ? matrix.n_rows : matrix.n_cols;
    if (source >= n)
        fail("%s: the graph has %" PRIu32 " vertices, so no vertex %" PRIu32, path, n, source + 1);

    graph_t graph = {n, source, must_allocate((size_t)n + 1, sizeof(size_t)),
                     must_allocate(matrix.n_entries, sizeof(uint32_t))};
    for (size_t i = 0; i < matrix.n_entries; i++)
        graph.starts[matrix.entries[i].row]++;
    for (uint32_t v = 0; v < n; v++)
        graph.starts[v + 1] += graph.starts[v];
    for (size_t i = 0; i < matrix.n_entries; i++)
        graph.neighbours[--graph.starts[matrix.entries[i].row]] = matrix.entries[i].col;
    mtx_free(&matrix);
    return graph;
}

static void visit(search_t *search, uint32_t vertex)
{
    if (search->levels[vertex - search->first] == UNREACHED) {
        search->levels[vertex - search->first] = search->level;
        search->reached[search->n_reached++] = vertex;
    }
}

static search_t begin_search(const graph_t *graph, int rank, int n_ranks)
{
    uint32_t first = mtx_block_start(rank, graph->n_vertices, n_ranks);
    uint32_t n = mtx_block_start(rank + 1, graph->n_vertices, n_ranks) - first;
    search_t search = {
        first, n, 1, 0, must_allocate(n, sizeof(uint32_t)), must_allocate(n, sizeof(uint32_t))};
    if (mtx_owner(graph->source, graph->n_vertices, n_ranks) == rank)
        visit(&search, graph->source);
    return search;
}

static void visit_arrivals(search_t *search, sa2a_exchange_t *ex, int timeout_ms)
{
    sa2a_batch_t *batch;
    const void *items;
    while (check(sa2a_extract(ex, SA2A_ANY_SOURCE, timeout_ms, &batch)) == SA2A_OK) {
        for (size_t n;
             check(sa2a_batch_next_items(batch, sizeof(uint32_t), &items, &n)) == SA2A_OK;) {
            for (size_t i = 0; i < n; i++)
                visit(search, ((const uint32_t *)items)[i]);
        }
        sa2a_batch_release(batch);
    }
}

/* Finds the next level. The frontier is the vertices from `start` on in the order of reaching. */
static void expand(sa2a_comm_t *comm, const graph_t *graph, search_t *search, uint32_t start)
{
    sa2a_exchange_params_t params = {
        .struct_size = sizeof(params), .op_id = OP_LEVEL, .flags = SA2A_DISCOVER | SA2A_STREAMING};
    sa2a_exchange_t *ex;
    sa2a_pusher_t *pusher;
    int n_ranks = sa2a_comm_size(comm);
    check(sa2a_exchange_create(comm, &params, &ex));
    check(sa2a_pusher_open(ex, sizeof(uint32_t), &pusher));
    search->level++;
    for (uint32_t i = start, end = search->n_reached, events; i < end; i++) {
        uint32_t from = search->reached[i];
        for (size_t edge = graph->starts[from]; edge < graph->starts[from + 1]; edge++) {
            uint32_t to = graph->neighbours[edge];
            int owner = mtx_owner(to, graph->n_vertices, n_ranks);
            while (check(sa2a_push(pusher, owner, &to, sizeof(to))) == SA2A_AGAIN) {
                check(sa2a_exchange_poll(ex, SA2A_READABLE | SA2A_WRITABLE, SA2A_ANY_PEER, owner,
                                         SA2A_FOREVER, &events));
                visit_arrivals(search, ex, 0);
            }
        }
    }
    check(sa2a_pusher_close(pusher));
    check(sa2a_insert_finished(ex));
    visit_arrivals(search, ex, SA2A_FOREVER);
    check(sa2a_wait(ex, SA2A_FOREVER));
    sa2a_exchange_destroy(ex);
}

/* Fails unless a serial search gives each vertex the level that its owner did. */
static void verify(const graph_t *graph, const sa2a_segment_t *blocks, int n_ranks)
{
    search_t serial = begin_search(graph, 0, 1);
    for (uint32_t i = 0; i < serial.n_reached; i++) {
        uint32_t from = serial.reached[i];
        serial.level = serial.levels[from] + 1;
        for (size_t edge = graph->starts[from]; edge < graph->starts[from + 1]; edge++)
            visit(&serial, graph->neighbours[edge]);
    }
    for (uint32_t v = 0; v < graph->n_vertices; v++) {
        int owner = mtx_owner(v, graph->n_vertices, n_ranks);
        const uint32_t *levels = blocks[owner].data;
        if (levels[v - mtx_block_start(owner, graph->n_vertices, n_ranks)] != serial.levels[v])
            fail("the distance of vertex %" PRIu32 " is not that of a serial search", v + 1);
    }
    free(serial.levels);
    free(serial.reached);
}

static void run_rank(sa2a_comm_t *comm, const void *arg)
{
    const graph_t *graph = arg;
    search_t search = begin_search(graph, sa2a_comm_rank(comm), sa2a_comm_size(comm));
    sa2a_team_t *team;
    check(sa2a_team_create(comm, NULL, OP_TEAM, &team));
    check(sa2a_barrier(team, SA2A_FOREVER));

    double start_s = job_seconds();
    uint32_t frontier = 0, n_before, n_reached = 1;
    do {
        uint32_t next_frontier = search.n_reached;
        expand(comm, graph, &search, frontier);
        frontier = next_frontier;
        n_before = n_reached;
        check(sa2a_allreduce(team, &search.n_reached, 1, SA2A_TYPE_UINT32, SA2A_REDUCE_SUM,
                             SA2A_FOREVER, &n_reached));
    } while (n_reached > n_before);
    double search_s = job_seconds() - start_s;

    sa2a_segment_t *blocks;
    check(sa2a_allgather(team, search.levels, search.n_owned * sizeof(uint32_t), SA2A_FOREVER,
                         &blocks));
    if (sa2a_comm_rank(comm) == 0) {
        verify(graph, blocks, sa2a_comm_size(comm));
        printf("graph      %" PRIu32 " vertices, %zu edges\n", graph->n_vertices,
               graph->starts[graph->n_vertices]);
        printf("reached    %" PRIu32 " vertices, the farthest at distance %" PRIu32 "\n", n_reached,
               search.level - 2);
        printf("search     %.1f us\nvalid      yes\n", 1e6 * search_s);
        cli_flush_output();
    }
    free(blocks);
    sa2a_team_destroy(team);
    free(search.levels);
    free(search.reached);
}

int main(int argc, char **argv)
{
    cli_t cli = {.options = options, .help = help};
    uint32_t source = 0;
    while (cli_next(&cli, argc, argv) != -1)
        source = (uint32_t)cli_number("--source", 1, INT32_MAX) - 1;
    if (argc - optind != 1)
        fail_usage("expected one matrix file, but got %d", argc - optind);

    /* Each process reads the whole file, once for all of its ranks. */
    job_t job = job_start(cli.n_ranks, 0);
    graph_t graph = read_graph(argv[optind], source);
    job_run(&job, run_rank, &graph);
    free(graph.starts);
    free(graph.neighbours);
    return EXIT_SUCCESS;
}
