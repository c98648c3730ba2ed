/* The subcommands, each in the folder of its name. One takes the command line from its own name on,
 * and returns the exit status. */
#ifndef BENCH_COMMANDS_H
#define BENCH_COMMANDS_H

int device_command(int argc, char **argv);
int exchange_command(int argc, char **argv);
int items_command(int argc, char **argv);
int pingpong_command(int argc, char **argv);
int threads_command(int argc, char **argv);
int overlap_command(int argc, char **argv);
int scale_command(int argc, char **argv);
int spill_command(int argc, char **argv);
int shuffle_command(int argc, char **argv);

#endif
