/* sa2a-bench overlap: how much of an exchange hides behind computation. */
#ifndef BENCH_OVERLAP_COMMAND_H
#define BENCH_OVERLAP_COMMAND_H

/* Returns the exit status. `argv[0]` is the name of the subcommand. */
int overlap_command(int argc, char **argv);

#endif
