/* sa2a-bench scale: how time grows with the number of chunks, and of live exchanges. */
#ifndef BENCH_SCALE_COMMAND_H
#define BENCH_SCALE_COMMAND_H

/* `argv[0]` is the command's name. Returns the exit status. */
int scale_command(int argc, char **argv);

#endif
