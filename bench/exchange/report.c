#include "exchange/report.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#define MIB 0x1p20

/* A method that delivered wrong data is no yardstick. */
static const trial_t *fastest(const report_t *report, family_t family, bool copies)
{
    const trial_t *best = NULL;

    for (size_t i = 0; i < report->n_trials; i++) {
        const trial_t *trial = &report->trials[i];
        if (trial->valid && trial->method->family == family && trial->method->copies == copies &&
            (best == NULL || trial->median_us < best->median_us))
            best = trial;
    }
    return best;
}

/* A copying method is held against MPI that copies too, if any ran. Nothing else ever is. */
static const trial_t *best_mpi(const report_t *report, const trial_t *trial)
{
    const trial_t *best = trial->method->copies ? fastest(report, FAMILY_MPI, true) : NULL;

    return best != NULL ? best : fastest(report, FAMILY_MPI, false);
}

static double ratio(const trial_t *trial, const trial_t *yardstick)
{
    return yardstick != NULL ? trial->median_us / yardstick->median_us : (double)NAN;
}

static void add_result(row_t *row, const report_t *report, const trial_t *trial)
{
    const trial_t *mpi = best_mpi(report, trial);
    const traffic_t *traffic = &trial->traffic;

    row_text(row, "method", trial->method->name);
    row_real(row, "median_us", trial->median_us, 3);
    row_real(row, "min_us", trial->min_us, 3);
    row_real(row, "max_us", trial->max_us, 3);
    row_real(row, "first_round_us", trial->first_round_us, 3);
    row_flag(row, "valid", trial->valid);
    row_count(row, "rounds", trial->n_rounds);
    row_text(row, "best_mpi", mpi != NULL ? mpi->method->name : NULL);
    row_real(row, "ratio_to_best_mpi", ratio(trial, mpi), 4);
    row_real(row, "ratio_to_floor", ratio(trial, fastest(report, FAMILY_FLOOR, false)), 4);
    row_text(row, "transport", traffic->transport);
    row_text(row, "path", traffic->path);
    row_real(row, "path_fraction", traffic->path != NULL ? traffic->fraction : (double)NAN, 4);
}

static void add_conditions(row_t *row, const report_t *report)
{
    const shape_t *shape = report->shape;
    const workload_t *work = report->setting->work;
    const machine_t *machine = report->setting->machine;

    row_count(row, "ranks", (uint64_t)work->n_ranks);
    row_text(row, "pattern", shape->name);
    row_real(row, "degree", shape->pattern->has_degree ? (double)shape->degree : (double)NAN, 0);
    row_count(row, "chunks", shape->n_chunks);
    row_count(row, "bytes", shape->bytes);
    row_real(row, "skew", shape->skew, 3);
    row_count(row, "edges", work->n_edges);
    row_count(row, "round_bytes", work->payload_bytes);
    row_count(row, "stream_memory_bytes", report->setting->stream_memory);
    row_count(row, "peak_resident_bytes", report->peak_resident_bytes);
    row_count(row, "hosts", (uint64_t)machine->n_hosts);
    row_text(row, "cpus", machine->binding);
    row_flag(row, "oversubscribed", machine->oversubscribed);
    row_text(row, "sa2a_version", sa2a_version());
    row_text(row, "mpi_version", machine->mpi_version);
    row_text(row, "compiler", machine->compiler);
}

static void print_row(const report_t *report, const trial_t *trial, row_kind_t kind)
{
    row_t row = {.kind = kind};

    add_result(&row, report, trial);
    add_conditions(&row, report);
    row_end(&row);
}

static void print_heading(const report_t *report)
{
    const shape_t *shape = report->shape;
    const workload_t *work = report->setting->work;
    const machine_t *machine = report->setting->machine;

    printf("Work:     %s", shape->name);
    if (shape->pattern->has_degree)
        printf(" of degree %" PRIu64, shape->degree);
    printf(", %" PRIu64 " x %" PRIu64 " B", shape->n_chunks, shape->bytes);
    if (shape->skew > 0)
        printf(" with skew %g", shape->skew);
    printf("; %" PRIu64 " B a round on %" PRIu64 " edges\n", work->payload_bytes, work->n_edges);
    printf("Ranks:    %d on %d host%s\n", work->n_ranks, machine->n_hosts,
           machine->n_hosts == 1 ? "" : "s");
    printf("CPUs:     %s (by rank)%s\n", machine->binding,
           machine->oversubscribed ? "; more ranks than CPUs, so these times mean little" : "");
    printf("Memory:   %.1f MiB resident at the peak, in the largest process\n",
           (double)report->peak_resident_bytes / MIB);
    printf("Versions: sa2a %s, %s, %s\n\n", sa2a_version(), machine->mpi_version,
           machine->compiler);
}

static void print_ratio(double value)
{
    if (isfinite(value))
        printf(" %8.2f", value);
    else
        printf(" %8s", "-");
}

static void print_line(const report_t *report, const trial_t *trial)
{
    const traffic_t *traffic = &trial->traffic;

    printf("%-14s %11.2f %11.2f %8" PRIu64, trial->method->name, trial->median_us,
           trial->first_round_us, trial->n_rounds);
    print_ratio(ratio(trial, best_mpi(report, trial)));
    print_ratio(ratio(trial, fastest(report, FAMILY_FLOOR, false)));
    printf(" %5s", trial->valid ? "ok" : "WRONG");
    if (traffic->transport != NULL)
        printf("  %s", traffic->transport);
    if (traffic->path != NULL)
        printf(", %.0f%% %s", 100 * traffic->fraction, traffic->path);
    putchar('\n');
}

static void print_table(const report_t *report)
{
    const trial_t *in_place = fastest(report, FAMILY_MPI, false);
    const trial_t *copying = fastest(report, FAMILY_MPI, true);

    print_heading(report);
    printf("%-14s %11s %11s %8s %8s %8s %5s  %s\n", "method", "median us", "first us", "rounds",
           "vs MPI", "vs floor", "data", "transport, path");
    for (size_t i = 0; i < report->n_trials; i++)
        print_line(report, &report->trials[i]);

    puts("\nRatios are of median times: below 1 is faster.");
    if (in_place != NULL)
        printf("The best MPI method is %s.\n", in_place->method->name);
    if (copying != NULL)
        printf("The -copy methods are held against %s.\n", copying->method->name);
}

void report_print(const report_t *report, format_t format)
{
    if (format == FORMAT_TABLE) {
        print_table(report);
        return;
    }
    if (format == FORMAT_CSV)
        print_row(report, report->trials, ROW_CSV_HEADER);
    for (size_t i = 0; i < report->n_trials; i++)
        print_row(report, &report->trials[i], format == FORMAT_CSV ? ROW_CSV : ROW_JSON);
}
