/* sa2a-bench exchange: the same sparse all-to-all, by sa2a and by MPI. */
#ifndef BENCH_EXCHANGE_COMMAND_H
#define BENCH_EXCHANGE_COMMAND_H

/* Returns the exit status. `argv[0]` is the name of the subcommand. */
int exchange_command(int argc, char **argv);

#endif
