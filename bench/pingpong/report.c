#include "pingpong/report.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

static double typical_us(const pingpong_trial_t *trial)
{
    return samples_quantile(&trial->samples, 0.5);
}

static uint64_t iterations(const pingpong_trial_t *trial)
{
    return trial->n_steps * trial->window;
}

/* Of messages that take `time_us` each, in Gb/s or MiB/s. */
static double rate(const pingpong_trial_t *trial, double time_us, bool gigabits)
{
    return (double)trial->len / time_us * (gigabits ? 8e-3 : 1e6 / 0x1p20);
}

/* A method that delivered wrong data is no yardstick. */
static const pingpong_trial_t *yardstick(const pingpong_report_t *report)
{
    for (size_t i = 0; i < report->options->n_carriers; i++) {
        if (report->trials[i].carrier->is_yardstick && report->trials[i].valid)
            return &report->trials[i];
    }
    return NULL;
}

static double ratio(const pingpong_report_t *report, const pingpong_trial_t *trial)
{
    const pingpong_trial_t *other = yardstick(report);

    return other != NULL ? typical_us(trial) / typical_us(other) : (double)NAN;
}

static void add_latency(row_t *row, const samples_t *samples)
{
    row_real(row, "min_us", samples->min_us, 4);
    row_real(row, "max_us", samples->max_us, 4);
    row_real(row, "typical_us", samples_quantile(samples, 0.5), 4);
    row_real(row, "average_us", samples->mean_us, 4);
    row_real(row, "stdev_us", samples_stdev(samples), 4);
    row_real(row, "p99_us", samples_quantile(samples, 0.99), 4);
    row_real(row, "p999_us", samples_quantile(samples, 0.999), 4);
}

static void add_bandwidth(row_t *row, const pingpong_trial_t *trial)
{
    const samples_t *samples = &trial->samples;

    row_count(row, "tx_depth", trial->window);
    row_real(row, "peak_mib_s", rate(trial, samples->min_us, false), 4);
    row_real(row, "average_mib_s", rate(trial, samples->mean_us, false), 4);
    row_real(row, "peak_gbit_s", rate(trial, samples->min_us, true), 6);
    row_real(row, "average_gbit_s", rate(trial, samples->mean_us, true), 6);
    row_real(row, "million_messages_s", 1 / samples->mean_us, 9);
}

static void add_fields(row_t *row, const void *results, size_t index)
{
    const pingpong_report_t *report = results;
    const pingpong_options_t *options = report->options;
    const pingpong_trial_t *trial = &report->trials[index];
    const pingpong_trial_t *other = yardstick(report);

    row_text(row, "method", trial->carrier->name);
    row_count(row, "bytes", trial->len);
    row_count(row, "iterations", iterations(trial));
    if (options->bandwidth)
        add_bandwidth(row, trial);
    else
        add_latency(row, &trial->samples);
    row_flag(row, "valid", trial->valid);
    row_text(row, "yardstick", other != NULL ? other->carrier->name : NULL);
    row_real(row, "time_ratio", ratio(report, trial), 4);
    traffic_add_fields(row, &trial->traffic);
    row_flag(row, "bidirectional", options->both_ways);
    row_flag(row, "payloads_checked", options->validate);
    row_text(row, "buffers", options->memory.name);
    row_text(row, "gpu", options->memory.gpu != NULL ? options->memory.gpu->name : NULL);
    machine_add_fields(row, report->machine);
}

static void print_heading(const pingpong_report_t *report)
{
    const pingpong_options_t *options = report->options;
    const char *unit = options->gigabits ? "Gb/sec" : "MiB/sec";

    printf("Work:     %s%s, %s buffers; payloads are %s\n",
           options->bandwidth ? "bandwidth" : "latency",
           options->both_ways ? " both ways at once" : "", options->memory.name,
           options->validate ? "written and checked" : "neither written nor read");
    machine_print(report->machine);
    if (options->memory.gpu != NULL)
        printf("GPU:      %s\n", options->memory.gpu->name);
    for (size_t i = 0; i < options->n_carriers; i++) {
        if (traffic_print(&report->trials[i].traffic, report->trials[i].carrier->name))
            break;
    }
    puts("\nThe ratio is of typical times, to mpi or device-copy: below 1 is faster.\n");

    fputs("    #bytes #iterations", stdout);
    if (options->bandwidth)
        printf(" %*sBW peak[%s] %*sBW average[%s] MsgRate[Mpps]", options->gigabits, "", unit,
               options->gigabits, "", unit);
    else
        fputs(" t_min[usec] t_max[usec] t_typical[usec] t_avg[usec] t_stdev[usec] 99%[usec] "
              "99.9%[usec]",
              stdout);
    puts("    ratio  data  method");
}

static void print_line(const pingpong_report_t *report, const pingpong_trial_t *trial)
{
    const samples_t *samples = &trial->samples;
    bool gigabits = report->options->gigabits;

    printf("%10zu %11" PRIu64, trial->len, iterations(trial));
    if (report->options->bandwidth)
        printf(" %16.2f %19.2f %13.6f", rate(trial, samples->min_us, gigabits),
               rate(trial, samples->mean_us, gigabits), 1 / samples->mean_us);
    else
        printf(" %11.3f %11.3f %15.3f %11.3f %13.3f %9.3f %11.3f", samples->min_us, samples->max_us,
               typical_us(trial), samples->mean_us, samples_stdev(samples),
               samples_quantile(samples, 0.99), samples_quantile(samples, 0.999));
    row_print_ratio(ratio(report, trial));
    printf(" %5s  %s\n", trial->valid ? "ok" : "WRONG", trial->carrier->name);
}

void pingpong_report_print(const pingpong_report_t *report)
{
    const pingpong_options_t *options = report->options;

    if (options->format != FORMAT_TABLE) {
        row_print(options->format, add_fields, report, options->n_carriers);
        return;
    }
    if (report->is_first)
        print_heading(report);
    for (size_t i = 0; i < options->n_carriers; i++)
        print_line(report, &report->trials[i]);
}
