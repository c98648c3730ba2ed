/* sa2a-bench pingpong: latency and bandwidth of an exchange with one edge each way. */
#ifndef BENCH_PINGPONG_COMMAND_H
#define BENCH_PINGPONG_COMMAND_H

/* Returns the exit status. `argv[0]` is the name of the subcommand. */
int pingpong_command(int argc, char **argv);

#endif
