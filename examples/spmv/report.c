#include "report.h"

#include "cli.h"
#include "fail.h"
#include "serial.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

typedef struct result {
    const mtx_t *matrix;
    int n_ranks;
    const char *transport;
    uint64_t iterations;
    tally_t total; /* with the times of the slowest rank */
    number_t y_sum;
    bool valid;
} result_t;

static void print_text(const result_t *result)
{
    printf("matrix     %" PRIu32 " x %" PRIu32 ", %zu entries\n", result->matrix->n_rows,
           result->matrix->n_cols, result->matrix->n_entries);
    printf("ranks      %d on %s\n", result->n_ranks, result->transport);
    printf("halo       %" PRIu64 " pairs, %" PRIu64 " elements\n", result->total.pairs,
           result->total.elements);
    printf("discovery  %.1f us\n", result->total.discovery_s * 1e6);
    printf("iteration  %.1f us, the mean of %" PRIu64 "\n", result->total.iteration_s * 1e6,
           result->iterations);
    printf("sum of y   %.15g", result->y_sum.re);
    if (result->y_sum.im != 0)
        printf("%+.15gi", result->y_sum.im);
    printf("\nvalid      %s\n", result->valid ? "yes" : "no");
}

static void print_json(const result_t *result)
{
    printf("{\"rows\": %" PRIu32 ", \"columns\": %" PRIu32 ", \"entries\": %zu, ",
           result->matrix->n_rows, result->matrix->n_cols, result->matrix->n_entries);
    printf("\"ranks\": %d, \"transport\": \"%s\", \"iterations\": %" PRIu64 ", ", result->n_ranks,
           result->transport, result->iterations);
    printf("\"discovery_us\": %.1f, \"iteration_us\": %.1f, ", result->total.discovery_s * 1e6,
           result->total.iteration_s * 1e6);
    printf("\"pairs\": %" PRIu64 ", \"elements\": %" PRIu64 ", ", result->total.pairs,
           result->total.elements);
    /* JSON has no infinity and no NaN. */
    if (isfinite(result->y_sum.re) && isfinite(result->y_sum.im))
        printf("\"y_sum\": [%.15g, %.15g], ", result->y_sum.re, result->y_sum.im);
    else
        printf("\"y_sum\": null, ");
    printf("\"valid\": %s}\n", result->valid ? "true" : "false");
}

void report(const sa2a_comm_t *comm, const options_t *options, const mtx_t *matrix,
            const tally_t *tallies, const number_t *y)
{
    uint32_t n_wrong = serial_count_wrong_rows(matrix, options->iterations, y);
    result_t result = {.matrix = matrix,
                       .n_ranks = sa2a_comm_size(comm),
                       .transport = sa2a_comm_transport(comm),
                       .iterations = options->iterations,
                       .valid = n_wrong == 0};
    for (int rank = 0; rank < result.n_ranks; rank++) {
        result.total.pairs += tallies[rank].pairs;
        result.total.elements += tallies[rank].elements;
        result.total.discovery_s = fmax(result.total.discovery_s, tallies[rank].discovery_s);
        result.total.iteration_s = fmax(result.total.iteration_s, tallies[rank].iteration_s);
    }
    for (uint32_t row = 0; row < matrix->n_rows; row++) {
        result.y_sum.re += y[row].re;
        result.y_sum.im += y[row].im;
    }

    if (options->json)
        print_json(&result);
    else
        print_text(&result);
    cli_flush_output();
    if (!result.valid)
        fail("y differs from the serial product in %" PRIu32 " of %" PRIu32 " rows", n_wrong,
             matrix->n_rows);
}
