#include "exchange/pattern.h"

#include "exchange/halo.h"
#include "job.h"
#include "random.h"

#include <mpi.h>
#include <string.h>
#include <strings.h>

enum { DEFAULT_CHUNKS = 64, DEFAULT_BYTES = 16 << 10, GRID_DIMENSIONS = 3 };

static void weigh_ring(const shape_t *shape, int rank, int n_ranks, uint64_t *weights)
{
    for (int step = 1; step <= (int)shape->degree; step++)
        weights[(rank + step) % n_ranks] = 1;
}

/* On a side shorter than 3, the two neighbours are one rank, and there is one edge to it. */
static void weigh_stencil(const shape_t *shape, int rank, int n_ranks, uint64_t *weights)
{
    int sides[GRID_DIMENSIONS] = {0};
    int stride = 1;

    (void)shape;
    MPI_Dims_create(n_ranks, GRID_DIMENSIONS, sides);
    for (int axis = 0; axis < GRID_DIMENSIONS; axis++) {
        int side = sides[axis];
        int position = rank / stride % side;
        int line_start = rank - position * stride;

        weights[line_start + (position + 1) % side * stride] = 1;
        weights[line_start + (position + side - 1) % side * stride] = 1;
        stride *= side;
    }
}

/* Takes each other rank with the odds that make exactly `degree` in the end. */
static void weigh_random(const shape_t *shape, int rank, int n_ranks, uint64_t *weights)
{
    uint64_t state = (uint64_t)rank;
    uint64_t n_wanted = shape->degree;

    for (int step = 1; step < n_ranks; step++) {
        if (random_next(&state) % (uint64_t)(n_ranks - step) < n_wanted) {
            weights[(rank + step) % n_ranks] = 1;
            n_wanted--;
        }
    }
}

static void weigh_incast(const shape_t *shape, int rank, int n_ranks, uint64_t *weights)
{
    (void)rank;
    (void)n_ranks;
    for (uint64_t sink = 0; sink < shape->degree; sink++)
        weights[sink] = 1;
}

static void weigh_matrix(const shape_t *shape, int rank, int n_ranks, uint64_t *weights)
{
    halo_count(shape->name, rank, n_ranks, weights);
}

const pattern_t *pattern_find(const char *name)
{
    static const struct {
        const char *name;
        pattern_t pattern;
    } named[] = {
        {"ring", {weigh_ring, true, DEFAULT_CHUNKS, DEFAULT_BYTES}},
        {"stencil", {weigh_stencil, false, DEFAULT_CHUNKS, DEFAULT_BYTES}},
        {"random", {weigh_random, true, DEFAULT_CHUNKS, DEFAULT_BYTES}},
        {"incast", {weigh_incast, true, DEFAULT_CHUNKS, DEFAULT_BYTES}},
    };
    static const pattern_t matrix = {weigh_matrix, false, 1, sizeof(double)};
    const char *suffix = strrchr(name, '.');

    for (size_t i = 0; i < sizeof(named) / sizeof(named[0]); i++) {
        if (strcmp(name, named[i].name) == 0)
            return &named[i].pattern;
    }
    if (suffix == NULL || strcasecmp(suffix, ".mtx") != 0)
        job_refuse("--pattern takes ring, stencil, random, incast or FILE.mtx, not '%s'", name);
    return &matrix;
}
