#include "exchange/report.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#define MIB 0x1p20

/* A method that delivered wrong data is no yardstick. */
static const trial_t *fastest(const report_t *report, family_t family, bool copies, bool planned)
{
    const trial_t *best = NULL;

    for (size_t i = 0; i < report->n_trials; i++) {
        const trial_t *trial = &report->trials[i];
        if (trial->valid && trial->method->family == family && trial->method->copies == copies &&
            (planned || !trial->method->planned) &&
            (best == NULL || trial->median_us < best->median_us))
            best = trial;
    }
    return best;
}

/* A copying method is held against MPI that copies too, if any ran. Nothing else ever is. Only a
 * method that is told the sizes is held against MPI that is told them. */
static const trial_t *best_mpi(const report_t *report, const trial_t *trial)
{
    const trial_t *best = trial->method->copies ? fastest(report, FAMILY_MPI, true, false) : NULL;

    return best != NULL ? best : fastest(report, FAMILY_MPI, false, trial->method->planned);
}

static double ratio(const trial_t *trial, const trial_t *yardstick)
{
    return yardstick != NULL ? trial->median_us / yardstick->median_us : (double)NAN;
}

static void add_result(row_t *row, const report_t *report, const trial_t *trial)
{
    const trial_t *mpi = best_mpi(report, trial);

    row_text(row, "method", trial->method->name);
    row_real(row, "median_us", trial->median_us, 3);
    row_real(row, "min_us", trial->min_us, 3);
    row_real(row, "max_us", trial->max_us, 3);
    row_real(row, "first_round_us", trial->first_round_us, 3);
    row_flag(row, "valid", trial->valid);
    row_count(row, "rounds", trial->n_rounds);
    row_text(row, "best_mpi", mpi != NULL ? mpi->method->name : NULL);
    row_real(row, "ratio_to_best_mpi", ratio(trial, mpi), 4);
    row_real(row, "ratio_to_floor", ratio(trial, fastest(report, FAMILY_FLOOR, false, false)), 4);
    traffic_add_fields(row, &trial->traffic);
}

static void add_conditions(row_t *row, const report_t *report)
{
    const shape_t *shape = report->shape;
    const workload_t *work = report->setting->work;

    row_text(row, "buffers", report->setting->memory->name);
    row_text(row, "pattern", shape->name);
    row_real(row, "degree", shape->pattern->has_degree ? (double)shape->degree : (double)NAN, 0);
    row_count(row, "chunks", shape->n_chunks);
    row_count(row, "bytes", shape->bytes);
    row_real(row, "skew", shape->skew, 3);
    row_count(row, "edges", work->n_edges);
    row_count(row, "round_bytes", work->payload_bytes);
    row_count(row, "stream_memory_bytes", report->setting->stream_memory);
    row_count(row, "peak_resident_bytes", report->peak_resident_bytes);
    machine_add_fields(row, report->setting->machine);
    row_text(row, "ucc_version", method_ucc_version());
}

static void add_fields(row_t *row, const void *results, size_t index)
{
    const report_t *report = results;

    add_result(row, report, &report->trials[index]);
    add_conditions(row, report);
    row_real(row, "lone_round_us", report->trials[index].lone_round_us, 3);
    row_real(row, "replanned_round_us", report->trials[index].replanned_round_us, 3);
}

static void print_heading(const report_t *report)
{
    const shape_t *shape = report->shape;
    const workload_t *work = report->setting->work;

    printf("Work:     %s", shape->name);
    if (shape->pattern->has_degree)
        printf(" of degree %" PRIu64, shape->degree);
    printf(", %" PRIu64 " x %" PRIu64 " B", shape->n_chunks, shape->bytes);
    if (shape->skew > 0)
        printf(" with skew %g", shape->skew);
    printf("; %" PRIu64 " B a round on %" PRIu64 " edges\n", work->payload_bytes, work->n_edges);
    machine_print(report->setting->machine);
    printf("Memory:   %.1f MiB resident at the peak, in the largest process; %s buffers\n",
           (double)report->peak_resident_bytes / MIB, report->setting->memory->name);
    for (size_t i = 0; i < report->n_trials; i++) {
        if (traffic_print(&report->trials[i].traffic, report->trials[i].method->name))
            break;
    }
    putchar('\n');
}

static void print_line(const report_t *report, const trial_t *trial)
{
    const traffic_t *traffic = &trial->traffic;

    printf("%-14s %11.2f %11.2f %8" PRIu64, trial->method->name, trial->median_us,
           trial->first_round_us, trial->n_rounds);
    row_print_ratio(ratio(trial, best_mpi(report, trial)));
    row_print_ratio(ratio(trial, fastest(report, FAMILY_FLOOR, false, false)));
    printf(" %5s", trial->valid ? "ok" : "WRONG");
    if (traffic->transport != NULL)
        printf("  %s", traffic->transport);
    if (traffic->path != NULL)
        printf(", %.0f%% %s", 100 * traffic->fraction, traffic->path);
    putchar('\n');
}

static void print_table(const report_t *report)
{
    const trial_t *in_place = fastest(report, FAMILY_MPI, false, false);
    const trial_t *planned = fastest(report, FAMILY_MPI, false, true);
    const trial_t *copying = fastest(report, FAMILY_MPI, true, false);

    print_heading(report);
    printf("%-14s %11s %11s %8s %8s %8s %5s  %s\n", "method", "median us", "first us", "rounds",
           "vs MPI", "vs floor", "data", "transport, path");
    for (size_t i = 0; i < report->n_trials; i++)
        print_line(report, &report->trials[i]);

    puts("\nRatios are of median times: below 1 is faster.");
    if (in_place != NULL)
        printf("The best MPI method is %s.\n", in_place->method->name);
    if (planned != in_place)
        printf("Methods that are told the sizes are held against %s.\n", planned->method->name);
    if (copying != NULL)
        printf("The -copy methods are held against %s.\n", copying->method->name);
}

void report_print(const report_t *report, format_t format)
{
    if (format == FORMAT_TABLE)
        print_table(report);
    else
        row_print(format, add_fields, report, report->n_trials);
}
