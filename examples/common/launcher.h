/* What a process can tell about its launcher before it has joined the job. */
#ifndef EXAMPLES_LAUNCHER_H
#define EXAMPLES_LAUNCHER_H

/* This process's rank, or 0 with no launcher. */
long launcher_rank(void);

/* The number of processes launched, or 1 where the launcher does not say. */
long launcher_size(void);

#endif
