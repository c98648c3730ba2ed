/* sa2a-bench threads: the insert rate of many threads, each with a writer, against that of one. */
#ifndef BENCH_THREADS_COMMAND_H
#define BENCH_THREADS_COMMAND_H

/* Returns the exit status. `argv[0]` is the name of the subcommand. */
int threads_command(int argc, char **argv);

#endif
